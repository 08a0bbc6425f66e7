! Fortran stores columns together, and this goes along the rows.
! obstacle: stride
! build: -O2
! mended: -O2 -DMENDED
program row_order
   use, intrinsic :: iso_fortran_env, only: real64
   implicit none (type, external)
   integer, parameter :: n = 1100
   real(real64), allocatable :: a(:, :), b(:, :)
   integer :: round, i, j

   allocate (a(n, n), b(n, n), source=1.0_real64)
   do round = 1, 200
#ifdef MENDED
      do j = 1, n
         do i = 1, n
#else
      do i = 1, n
         do j = 1, n
#endif
            a(i, j) = 0.5_real64*a(i, j) + b(i, j)
         end do
      end do
   end do
   print *, a(7, 9)
end program row_order
