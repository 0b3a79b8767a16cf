"""Runs the named tests: a line for each on standard output, and failures on standard error."""

import sys
import unittest

failed = False
for suite in unittest.defaultTestLoader.loadTestsFromNames(sys.argv[1:]):
    for test in suite:
        result = unittest.TestResult()
        test.run(result)
        problems = result.errors + result.failures + result.skipped
        for _, details in problems:
            print(details, file=sys.stderr)
        claim = test.id().rpartition(".test_")[2].replace("_", " ")
        print("failed" if problems else "passed", claim, flush=True)
        failed |= bool(problems)
sys.exit(failed)
