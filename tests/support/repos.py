"""Small repositories, set up as `tasks inject` would."""

from environments.sandbox.bubblewrap import Bubblewrap
from environments.swe.setup import Setup

CALC = {
    "calc.py": "def twice(n):\n    return n * 2\n",
    "test_calc.py": "from calc import twice\ndef test_a(): assert twice(3) == 6\ndef test_b(): pass\n",
}


async def build(repo, run, **options):
    setup = Setup(run, await Bubblewrap.connect(), **options)
    return await setup.build(await setup.fetch(str(repo)))
