!> Choosing an OpenMP schedule at run time, and recording what it did.
module scheduling
   use, intrinsic :: iso_c_binding, only: c_f_pointer, c_null_ptr
   use, intrinsic :: iso_fortran_env, only: int64, real64
   use omp_lib, only: omp_get_schedule, omp_set_schedule, omp_sched_kind, omp_get_thread_num, omp_get_wtime
   use requests, only: request
   implicit none (type, external)
   private
   public :: schedule, requested_schedule, restore_schedule, trace_clock, record

   type :: schedule
      integer(omp_sched_kind) :: kind
      integer :: chunk
   end type schedule

contains

   !> Make the request's schedule the one that `schedule(runtime)` means, and return the old one.
   function requested_schedule(asked) result(previous)
      type(request), intent(in) :: asked
      type(schedule) :: previous

      call omp_get_schedule(previous%kind, previous%chunk)
      call omp_set_schedule(int(asked%schedule, omp_sched_kind), int(asked%chunk))
   end function requested_schedule

   !> The setting belongs to the calling thread, which may run other OpenMP code.
   subroutine restore_schedule(previous)
      type(schedule), intent(in) :: previous

      call omp_set_schedule(previous%kind, previous%chunk)
   end subroutine restore_schedule

   !> The time, when tracing. Timed runs do not trace, so they do not pay for the clock.
   real(real64) function trace_clock(asked)
      type(request), intent(in) :: asked

      trace_clock = 0
      if (asked%trace /= 0) trace_clock = omp_get_wtime()
   end function trace_clock

   !> Who ran an iteration, and from when to when.
   subroutine record(asked, iteration, start)
      type(request), intent(in) :: asked
      integer(int64), intent(in) :: iteration
      real(real64), intent(in) :: start
      real(real64), pointer :: events(:, :)

      if (asked%trace == 0) return
      call c_f_pointer(transfer(asked%trace, c_null_ptr), events, [3_int64, iteration])
      events(:, iteration) = [real(omp_get_thread_num(), real64), start, omp_get_wtime()]
   end subroutine record

end module scheduling
