"""`bmodel script`: running a JAGS script."""
