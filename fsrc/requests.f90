!> What Python hands to the kernels. Each type mirrors a row of 64-bit integers made in
!> kernels/request.py or describe.h, so the modules need no state of their own.
module requests
   use, intrinsic :: iso_c_binding, only: c_int64_t, c_double, c_ptr, c_funptr
   implicit none (type, external)
   private
   public :: view, request, event, tensor_unit, copy_of
   public :: auto, out_of_memory

   !> A variant is its place in Python's list of names. Each kernel's module numbers the others.
   integer, parameter :: auto = 0

   !> Kernels return the number of threads they used, or this.
   integer(c_int64_t), parameter :: out_of_memory = -1

   !> A NumPy array where it lies. Steps count elements, and may be negative.
   type, bind(c) :: view
      integer(c_int64_t) :: address, element_bytes, rows, columns, row_step, column_step
      integer(c_int64_t) :: copy_bytes  !< distance to the next copy, when timing from cold memory
   end type view

   type, bind(c) :: request
      integer(c_int64_t) :: isa, variant, threads
      integer(c_int64_t) :: schedule, chunk
      integer(c_int64_t) :: tile_m, tile_n, tile_k  !< 0 leaves the choice to the kernel
      integer(c_int64_t) :: l1_bytes, l2_bytes, l3_bytes
      type(c_funptr) :: daxpy, saxpy, dgemm, sgemm, dgemv, sgemv
      type(c_ptr) :: trace  !< one event an iteration, or null
      integer(c_int64_t) :: calls, first_copy, copies
   end type request

   !> Who ran one iteration of a scheduled loop, and when.
   type, bind(c) :: event
      real(c_double) :: thread, start, finish
   end type event

   !> One architecture's tensor core, and how a product is fed to it.
   type, bind(c) :: tensor_unit
      integer(c_int64_t) :: block_length, fraction_bits, lowest_exponent, input_exponent
      integer(c_int64_t) :: step, round_nearest, corrected
   end type tensor_unit

contains

   !> The copy of `original` that a request's call number `step` works on.
   elemental function copy_of(original, asked, step) result(copy)
      type(view), intent(in) :: original
      type(request), intent(in) :: asked
      integer(c_int64_t), intent(in) :: step
      type(view) :: copy

      copy = original
      if (asked%copies > 1) then
         copy%address = copy%address + mod(asked%first_copy + step, asked%copies)*copy%copy_bytes
      end if
   end function copy_of

end module requests
