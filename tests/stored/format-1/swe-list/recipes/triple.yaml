# How tracemill sets up this repository. Edit it, then run the same command again.
# A blank value is left to tracemill, which fills in what it finds to work.

# A version, such as 3.9. One that the machine lacks comes from conda-forge.
python: '3.11'

# Shell code that installs the repository and what its tests need, in a sandbox with pip, uv and no
# root. Blank installs what the repository declares. Keep credentials out of it. For example:
#   install_command: |
#     pip install -e '.[all]'
#     pip install pytest-mock
install_command:

# Limits on what gets installed, build tools included, such as [numpy<2, setuptools<72].
constraints:

# One call of pytest, which may start with NAME=value settings, such as:
#   test_command: TZ=UTC pytest tests/unit -m 'not network'
test_command: pytest tests.py

# Whether the examples in docstrings serve as tests: true or false.
doctests: false
