! It divides every element by the same number.
! obstacle: division
! build: -O3 -march=native
! mended: -O3 -march=native -DMENDED
module scaling
   use, intrinsic :: iso_fortran_env, only: real64
   implicit none (type, external)
   private
   public :: relax
contains
   subroutine relax(x, weight)
      real(real64), contiguous, intent(inout) :: x(:)
      real(real64), intent(in) :: weight
#ifdef MENDED
      x = (x + 1)*(1/weight)
#else
      x = (x + 1)/weight
#endif
   end subroutine relax
end module scaling

program divisions
   use, intrinsic :: iso_fortran_env, only: real64
   use scaling, only: relax
   implicit none (type, external)
   real(real64), allocatable :: x(:)
   integer :: round

   allocate (x(2048), source=1.0_real64)
   do round = 1, 500000
      call relax(x, 3.0_real64 + round)
   end do
   print *, x(7)
end program divisions
