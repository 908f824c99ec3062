"""Run each of SWE-smith's Python modifiers on each entity of some files, as its generator does.

Arguments: the file to write the patches to, the repository, and the paths of the files in it.
"""

import json
import random
import sys

from swesmith.bug_gen.adapters.python import get_entities_from_file_py
from swesmith.bug_gen.procedural.python import MODIFIERS_PYTHON
from swesmith.bug_gen.utils import generate_patch_fast

out, repo, *paths = sys.argv[1:]
random.seed(24)
entities = []
for path in paths:
    get_entities_from_file_py(entities, f"{repo}/{path}")
patches = []
for modifier in MODIFIERS_PYTHON:
    for entity in filter(modifier.can_change, entities):
        bug = modifier.modify(entity)
        if patch := bug and generate_patch_fast(entity, bug, repo):
            patches.append(patch)
with open(out, "w") as file:
    json.dump(list(dict.fromkeys(patches)), file)
