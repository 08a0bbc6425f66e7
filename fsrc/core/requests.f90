!> What Python hands to the kernels, so that the modules need no state of their own. The layout is
!> written only here: export_layout.py gives the interoperable types to C and to Python.
module requests
   use, intrinsic :: iso_c_binding, only: c_int64_t
   use, intrinsic :: iso_fortran_env, only: int64
   implicit none (type, external)
   private
   public :: view, request, most_operands, cache_share, auto, blas, out_of_memory, unknown_variant, bad_index

   integer(c_int64_t), parameter :: most_axes = 4
   integer(c_int64_t), parameter :: most_operands = 8

   ! A routine returns the number of threads that it used, or one of these.
   integer(c_int64_t), parameter :: out_of_memory = -1
   integer(c_int64_t), parameter :: unknown_variant = -2
   integer(c_int64_t), parameter :: bad_index = -3

   !> A variant crosses as the eight letters of its name, so there is no numbering to keep in step.
   integer(int64), parameter :: auto = transfer("auto    ", 0_int64), blas = transfer("blas    ", 0_int64)

   !> A NumPy array where it lies. The axes that it lacks have an extent of one.
   type, bind(c) :: view
      integer(c_int64_t) :: address, element_bytes
      integer(c_int64_t) :: extent(most_axes), step(most_axes)  !< in elements; a step may be negative
      integer(c_int64_t) :: copy_bytes  !< distance to the next copy, when timing from cold memory
      integer(c_int64_t) :: axes = 2
   end type view

   !> A field that Python does not name is zero.
   type, bind(c) :: request
      integer(c_int64_t) :: isa = 0, routine = 0, variant = 0, threads = 0
      integer(c_int64_t) :: schedule = 0, chunk = 0
      integer(c_int64_t) :: tile_m = 0, tile_n = 0, tile_k = 0  !< zero leaves the choice to the kernel
      integer(c_int64_t) :: forced = 0  !< for tests and fitting: the strategy that GEMM takes, without turning
      integer(c_int64_t) :: pooled = 0  !< if not zero, pool.c's threads may stand in for OpenMP's
      integer(c_int64_t) :: l1_bytes = 0, l2_bytes = 0, l3_bytes = 0  !< of one whole cache
      integer(c_int64_t) :: cpus = 1, l1_count = 1, l2_count = 1, l3_count = 1  !< how many this process has
      integer(c_int64_t) :: daxpy = 0, saxpy = 0, dgemm = 0, sgemm = 0, dgemv = 0, sgemv = 0  !< addresses
      integer(c_int64_t) :: trace = 0  !< where to record each scheduled iteration, if anywhere
      integer(c_int64_t) :: calls = 0, first_copy = 0, copies = 0
   end type request

contains

   !> One thread's bytes of a cache level. The system spreads a team over all caches before it doubles up.
   pure integer(int64) function cache_share(asked, level, team)
      type(request), intent(in) :: asked
      integer, intent(in) :: level
      integer(int64), intent(in) :: team
      integer(int64) :: bytes(3), caches(3)

      bytes = [asked%l1_bytes, asked%l2_bytes, asked%l3_bytes]
      caches = [asked%l1_count, asked%l2_count, asked%l3_count]
      cache_share = bytes(level)
      if (team > caches(level)) cache_share = bytes(level)/((min(team, asked%cpus) - 1)/caches(level) + 1)
   end function cache_share

end module requests
