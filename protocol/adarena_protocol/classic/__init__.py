"""TACT, the TCP protocol of the original TAC/AA server and its Java clients. No I/O."""
