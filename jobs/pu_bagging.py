"""Rank hidden positives: spark-submit --properties-file conf/spark.conf jobs/pu_bagging.py CONFIG --date DATE"""

import sys

from pu_spark.cli import main

if __name__ == "__main__":
    main(["run", *sys.argv[1:]])
