! It sweeps a large array many times, though each part could take all its steps at once.
! obstacle: memory
! build: -O3 -march=native
! mended: -O3 -march=native -DMENDED
program many_sweeps
   use, intrinsic :: iso_fortran_env, only: real64
   implicit none (type, external)
#ifdef MENDED
   integer, parameter :: n = 16000000, part = 400000
#else
   integer, parameter :: n = 16000000, part = n
#endif
   real(real64), allocatable :: u(:)
   integer :: first, step

   allocate (u(n), source=1.0_real64)
   do first = 1, n, part
      do step = 1, 400
         u(first:first + part - 1) = 0.5_real64*u(first:first + part - 1) + step
         if (u(first) < 0) exit
      end do
   end do
   print *, u(7)
end program many_sweeps
