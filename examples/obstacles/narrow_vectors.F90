! Without -march, the compiler uses only the oldest x86-64's vectors.
! obstacle: narrow vectors
! build: -O3
! mended: -O3 -march=native
program narrow_vectors
   use, intrinsic :: iso_fortran_env, only: real32
   implicit none (type, external)
   real(real32), save :: u(4096) = 0.3
   integer :: round, i

   do round = 1, 400000
      do i = 1, size(u)
         u(i) = u(i) + 0.01*u(i)*(1 - u(i))*(u(i) - 0.25)
      end do
      if (u(1) < 0) exit
   end do
   print *, u(7)
end program narrow_vectors
