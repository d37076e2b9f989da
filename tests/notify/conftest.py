import socket
import uuid
from contextlib import closing

import pytest

from cellwatch.config.settings import Settings
from cellwatch.store.opening import open_store
from tests.support.notifying import Bench
from tests.support.receivers import recording_webhook
from tests.support.redis import redis_server


@pytest.fixture(scope="package")
def redis_url(tmp_path_factory):
    with redis_server(tmp_path_factory.mktemp("redis"), "--appendonly", "no") as server:
        yield server.url


@pytest.fixture(params=["sqlite", "redis"])
def store(request, tmp_path):
    url = request.getfixturevalue("redis_url") if request.param == "redis" else None
    with closing(open_store(Settings(data=tmp_path, redis=url, storage={"prefix": uuid.uuid4().hex}))) as store:
        yield store


@pytest.fixture
def bench(store):
    with closing(Bench(store)) as bench:
        yield bench


@pytest.fixture
def hook():
    with recording_webhook() as recorder:
        yield recorder


@pytest.fixture
def other_hook():
    with recording_webhook() as recorder:
        yield recorder


@pytest.fixture
def dead_address():
    """A port that this test holds and does not listen on."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{held.getsockname()[1]}"
