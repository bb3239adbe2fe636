"""What the pyspark.ml adapter does before it needs a JVM."""

import pytest
from pyspark.ml.linalg import VectorUDT
from pyspark.sql.types import ArrayType, DoubleType, MapType, StringType, StructType

import pu_spark as pu
from pu_spark.ml import PURanker, PURankerModel, _hashable_columns
from tests.tables import blobs


@pytest.mark.parametrize("step", [PURanker(labelCol="s").fit, PURankerModel().transform], ids=["fit", "transform"])
def test_a_pandas_frame_is_refused(step):
    with pytest.raises(pu.InputError, match="Expected a Spark DataFrame"):
        step(blobs(50)[0])


@pytest.mark.parametrize("names", [{"scoreCol": "Prediction"}, {"percentileCol": "probability", "prior": 0.3}])
def test_two_outputs_of_one_name_are_refused(names):
    with pytest.raises(pu.InputError, match=r"Col` already names a column 'pr"):
        PURanker(**names).fit(blobs(50)[0])


def test_no_map_goes_into_a_made_id():
    pairs = MapType(StringType(), DoubleType())
    schema = StructType().add("map", DoubleType()).add("vector", VectorUDT()).add("pairs", pairs)
    schema = schema.add("listed", ArrayType(pairs)).add("nested", StructType().add("pairs", pairs))
    assert _hashable_columns(schema) == ["map", "vector"]
