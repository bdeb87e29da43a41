import subprocess
import sys

import pytest


# The two ways by which the product comes to import eth_account, and with it py_ecc.
@pytest.mark.parametrize(
    "module", ["fedsense_chain.relayer", "fedsense_participant.storage.keystore"]
)
def test_deep_json_raises_and_does_not_crash_a_process_that_has_web3(module):
    code = f"import {module}, json; json.loads('[' * 500_000)"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (done.returncode, "RecursionError" in done.stderr) == (1, True)
