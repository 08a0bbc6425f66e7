! Each filter is a true recurrence, but there are eight, and they can advance together.
! obstacle: dependency
! build: -O2
! mended: -O2 -DMENDED
program recurrences
   use, intrinsic :: iso_fortran_env, only: real64
   implicit none (type, external)
   integer, parameter :: n = 300, filters = 8
   real(real64) :: signal(filters, n), state(filters), last, second, third, fourth
   integer :: round, i, filter

   call random_number(signal)
   state = 0
   do round = 1, 60000
#ifdef MENDED
      do filter = 1, filters, 4
         last = state(filter); second = state(filter + 1); third = state(filter + 2); fourth = state(filter + 3)
         do i = 1, n
            last = 0.5_real64*last + signal(filter, i)
            second = 0.5_real64*second + signal(filter + 1, i)
            third = 0.5_real64*third + signal(filter + 2, i)
            fourth = 0.5_real64*fourth + signal(filter + 3, i)
         end do
         state(filter:filter + 3) = [last, second, third, fourth]
      end do
#else
      do filter = 1, filters
         last = state(filter)
         do i = 1, n
            last = 0.5_real64*last + signal(filter, i)
         end do
         state(filter) = last
      end do
#endif
   end do
   print *, sum(state) > 0
end program recurrences
