import pytest
from hypothesis import settings

settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")

# The quick compiler alone starts Spark much sooner, and no test runs long enough to need the other.
QUICK_JVM = {"spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=256m"}


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    from pu_spark.engines.spark.session import session

    warehouse = str(tmp_path_factory.mktemp("warehouse"))
    own = {"spark.master": "local[2]", "spark.sql.shuffle.partitions": "2", "spark.sql.warehouse.dir": warehouse}
    with session(QUICK_JVM | own | {"spark.sql.session.timeZone": "America/New_York"}) as spark:
        yield spark


# A test that takes `engine` runs on both. `make test` runs its Spark half only if it is marked `always_on_both`.
always_on_both = pytest.mark.parametrize(
    "engine", ["local", pytest.param("spark", marks=pytest.mark.spark)], indirect=True
)
# For a rule that is written above the engines, and asks nothing of one that another test does not.
local_only = pytest.mark.parametrize("engine", ["local"], indirect=True)


@pytest.fixture(params=["local", pytest.param("spark", marks=[pytest.mark.spark, pytest.mark.slow])])
def engine(request):
    if request.param == "spark":
        request.getfixturevalue("spark")
    return request.param
