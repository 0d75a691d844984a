import re
from pathlib import Path

import pytest

PAGE = Path(__file__).parents[2] / "docs/cluster.md"


@pytest.mark.full
def test_the_examples_show_the_classic_losses_with_real_clients(run_pytest):
    examples = "\n\n".join(re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.S))
    result = run_pytest(examples, "--kafka-seed=4", "--tb=short")
    assert result.returncode == 0, result.stdout
    assert f"{examples.count('def test_')} passed" in result.stdout
