"""One protocol for running untrusted code, and the back ends behind it."""
