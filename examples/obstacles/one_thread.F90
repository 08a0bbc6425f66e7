! It is as fast as one core can be, and was built without OpenMP.
! obstacle: serial
! build: -O3 -march=native -mprefer-vector-width=512
! mended: -O3 -march=native -mprefer-vector-width=512 -fopenmp
! threads: 2
program one_thread
   use, intrinsic :: iso_fortran_env, only: real64
   implicit none (type, external)
   real(real64), save :: u(1024, 64) = 0.3_real64
   integer :: i, j, step

   !$omp parallel do private(i, step)
   do j = 1, size(u, 2)
      do step = 1, 30000
         do i = 1, size(u, 1)
            u(i, j) = u(i, j) + 0.01_real64*u(i, j)*(1 - u(i, j))*(u(i, j) - 0.25_real64)*(1.5_real64 - u(i, j))*(2 + u(i, j))
         end do
         if (u(1, j) < 0) exit
      end do
   end do
   print *, u(7, 9)
end program one_thread
