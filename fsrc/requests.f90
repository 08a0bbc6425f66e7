!> What Python hands to the kernels. Each type mirrors a row of 64-bit integers made in
!> kernels/request.py or describe.h, so the modules need no state of their own.
module requests
   use, intrinsic :: iso_c_binding, only: c_int64_t, c_double, c_ptr, c_funptr
   implicit none (type, external)
   private
   public :: view, request, event, tensor_unit, copy_of
   public :: axpy_auto, axpy_blas, axpy_omp, axpy_simd, axpy_schedule
   public :: gemm_auto, gemm_naive, gemm_tiled, gemm_packed, gemm_blas
   public :: probe_read, probe_copy, probe_triad, probe_update
   public :: out_of_memory

   integer, parameter :: axpy_auto = 0, axpy_blas = 1, axpy_omp = 2, axpy_simd = 3, axpy_schedule = 4
   integer, parameter :: gemm_auto = 0, gemm_naive = 1, gemm_tiled = 2, gemm_packed = 3, gemm_blas = 4
   integer, parameter :: probe_read = 0, probe_copy = 1, probe_triad = 2, probe_update = 3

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
