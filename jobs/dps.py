"""spark-submit --properties-file conf/spark.conf jobs/dps.py CONFIG --date YYYY-MM-DD"""

from pu_spark.cli import submit

if __name__ == "__main__":
    submit("dps")
