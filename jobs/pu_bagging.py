"""spark-submit --properties-file conf/spark.conf jobs/pu_bagging.py CONFIG --date YYYY-MM-DD"""

from pu_spark.cli import submit

if __name__ == "__main__":
    submit("pu_bagging")
