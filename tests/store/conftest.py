import uuid
from contextlib import closing

import pytest

from cellwatch.config.settings import Settings
from cellwatch.store.opening import open_store
from tests.support.redis import redis_cluster, redis_server

UNSYNCED = ("--appendfsync", "no")


@pytest.fixture(scope="package")
def redis_url(tmp_path_factory):
    with redis_server(tmp_path_factory.mktemp("redis"), *UNSYNCED) as server:
        yield server.url


@pytest.fixture(scope="package")
def cluster_url(tmp_path_factory):
    with redis_cluster(tmp_path_factory.mktemp("cluster"), *UNSYNCED) as nodes:
        yield nodes[0].url


@pytest.fixture(params=["sqlite", "redis", "cluster"])
def new_settings(request, tmp_path):
    """Makes the settings of an empty store, on each back end in turn."""
    url = None if request.param == "sqlite" else request.getfixturevalue(f"{request.param}_url")

    def make():
        name = uuid.uuid4().hex
        return Settings(data=tmp_path / name, redis=url, storage={"prefix": name})

    return make


@pytest.fixture
def settings(new_settings):
    return new_settings()


@pytest.fixture
def store(settings):
    with closing(open_store(settings)) as store:
        yield store
