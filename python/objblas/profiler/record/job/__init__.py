"""From the sample files of an MPI job's ranks to one recording."""
