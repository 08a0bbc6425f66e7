! Later rows are longer, so the thread that gets them keeps the others waiting.
! obstacle: imbalance
! build: -O2 -fopenmp OMP_SCHEDULE=static
! mended: -O2 -fopenmp OMP_SCHEDULE=dynamic,16
! threads: 2
program triangle
   use, intrinsic :: iso_fortran_env, only: real64
   implicit none (type, external)
   integer, parameter :: n = 3000
   real(real64), save :: x(n), potential(n)
   real(real64) :: total
   integer :: round, i, j

   x = [(0.001_real64*i, i=1, n)]
   do round = 1, 60
      !$omp parallel do private(j, total) schedule(runtime)
      do i = 1, n
         total = 0
         do j = 1, i*i/n
            total = total + 1/sqrt(round + (x(i) - x(j))**2)
         end do
         potential(i) = total
      end do
   end do
   print *, potential(n)
end program triangle
