import pytest
from serving import Server, write_tiny_model


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    return write_tiny_model(tmp_path_factory.mktemp("models") / "tiny")


@pytest.fixture(scope="session")
def server(tiny_model):
    """Shared by the tests that need no flags."""
    shared = Server(tiny_model)
    yield shared
    shared.close()


@pytest.fixture
def client(server):
    return server.client


@pytest.fixture
def start(tiny_model):
    """Starts a server with these flags, for one test."""
    started = []

    def start_one(*flags, model=tiny_model, env=None):
        started.append(Server(model, *flags, env=env))
        return started[-1]

    yield start_one
    for each in started:
        each.close()


def pytest_configure(config):
    # OpenAI's client marks /v1/completions so.
    config.addinivalue_line("filterwarnings", "ignore:deprecated:DeprecationWarning")
