import shutil

import pytest

pytest.register_assert_rewrite("bare_machine")


@pytest.fixture
def machine(tmp_path):
    from bare_machine import BareMachine

    yield BareMachine(tmp_path)
    shutil.rmtree(tmp_path)
