!> Interfaces to system_calls.c.
module system_calls
   use, intrinsic :: iso_c_binding, only: c_int64_t, c_ptr
   implicit none (type, external)
   private
   public :: prefetch, workspace

   interface
      !> Start loading `runs` stretches of `run_bytes` bytes, `step_bytes` apart. Never faults.
      subroutine prefetch(start, run_bytes, runs, step_bytes) bind(c, name="objblas_prefetch")
         import :: c_int64_t, c_ptr
         implicit none (type, external)
         type(c_ptr), value, intent(in) :: start
         integer(c_int64_t), value, intent(in) :: run_bytes, runs, step_bytes
      end subroutine prefetch

      !> The calling thread's scratch memory, valid until its next call; null if there is none.
      type(c_ptr) function workspace(bytes) bind(c, name="objblas_workspace")
         import :: c_int64_t, c_ptr
         implicit none (type, external)
         integer(c_int64_t), value, intent(in) :: bytes
      end function workspace
   end interface

end module system_calls
