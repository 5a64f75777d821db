"""The skewed job in PySpark: `spark.py INPUT OUTPUT REDUCER SALTS`. Prints its seconds.

The clock starts once the session and its Python workers are up.
"""

import operator
import os
import sys
import time

WORKERS = 32


def main(source: str, output: str, reducer: str, salts: str) -> None:
    os.environ |= {
        "SPARK_LOCAL_IP": "127.0.0.1",
        "SPARK_LOCAL_HOSTNAME": "localhost",
        "PYSPARK_PYTHON": sys.executable,
    }
    from pyspark.sql import SparkSession
    from pyspark.sql import functions as f

    builder = SparkSession.builder.master(f"local[{WORKERS}]").config("spark.log.level", "ERROR")
    builder = builder.config("spark.ui.enabled", False).config("spark.driver.memory", "4g")
    spark = builder.config("spark.ui.showConsoleProgress", False).getOrCreate()
    spark.sparkContext.parallelize(range(WORKERS), WORKERS).pipe("cat").count()

    started = time.perf_counter()
    key, salt = f.substring_index("value", "\t", 1), f.pmod(f.hash("value"), f.lit(int(salts)))
    grouped = spark.read.text(source).repartition(WORKERS, key, salt).sortWithinPartitions(key)
    lines = grouped.rdd.map(operator.itemgetter(0)).pipe(reducer)
    if int(salts) > 1:
        pairs = lines.map(lambda line: line.split("\t")).map(lambda row: (row[0], int(row[1])))
        lines = pairs.reduceByKey(operator.add, 2).map(lambda pair: f"{pair[0]}\t{pair[1]}")
    lines.saveAsTextFile(output)
    print(time.perf_counter() - started)
    spark.stop()


if __name__ == "__main__":
    main(*sys.argv[1:])
