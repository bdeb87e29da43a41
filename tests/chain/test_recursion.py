import subprocess
import sys


def test_deep_json_raises_and_does_not_crash_a_process_that_has_web3():
    code = "import fedsense_chain.ledger, json; json.loads('[' * 500_000)"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (done.returncode, "RecursionError" in done.stderr) == (1, True)
