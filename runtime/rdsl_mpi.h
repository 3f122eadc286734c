/* rdsl_mpi.h: lets all_reduce join the processes of an MPI communicator. It is all here, so that
 * your program links MPI and librdsl does not. See rdsl(3). */
#ifndef RDSL_MPI_H
#define RDSL_MPI_H

#include <limits.h>
#include <mpi.h>
#include <stdio.h>

#include "rdsl.h"

/* An rdsl_all_gather_fn whose `user` is a communicator's Fortran handle, which fits in a pointer. */
static inline int rdsl_mpi_all_gather(void *user, const void *send, void *receive, size_t bytes) {
    MPI_Comm comm = MPI_Comm_f2c((MPI_Fint)(intptr_t)user);
    if (bytes > INT_MAX) return MPI_ERR_COUNT;
    return MPI_Allgather(send, (int)bytes, MPI_BYTE, receive, (int)bytes, MPI_BYTE, comm);
}

/* The communicator must outlive the kernel's launches, each of which is a collective call on it. */
static inline rdsl_status rdsl_kernel_set_mpi(rdsl_kernel *kernel, MPI_Comm comm, rdsl_error *error) {
    int rank, count;
    if (comm != MPI_COMM_NULL && MPI_Comm_rank(comm, &rank) == MPI_SUCCESS &&
        MPI_Comm_size(comm, &count) == MPI_SUCCESS)
        return rdsl_kernel_set_processes(kernel, rank, count, rdsl_mpi_all_gather,
                                         (void *)(intptr_t)MPI_Comm_c2f(comm), error);
    if (error) {
        error->status = RDSL_INVALID_ARGUMENT;
        snprintf(error->message, sizeof error->message, "the MPI communicator is not valid");
    }
    return RDSL_INVALID_ARGUMENT;
}

#endif
