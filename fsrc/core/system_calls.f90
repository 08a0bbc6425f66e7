!> Interfaces to system_calls.c.
module system_calls
   use, intrinsic :: iso_c_binding, only: c_int64_t, c_ptr
   implicit none (type, external)
   private
   public :: workspace

   interface
      !> The calling thread's scratch memory, valid until its next call; null if there is none.
      type(c_ptr) function workspace(bytes) bind(c, name="objblas_workspace")
         import :: c_int64_t, c_ptr
         implicit none (type, external)
         integer(c_int64_t), value, intent(in) :: bytes
      end function workspace
   end interface

end module system_calls
