!> Everything Python calls; extension.pyf declares the same routines. Repetitions loop here, so a
!> timed batch holds no interpreter time.
module boundary
   use, intrinsic :: iso_c_binding, only: c_double, c_float, c_int64_t
   use omp_lib, only: omp_get_num_threads, omp_pause_resource_all, omp_pause_soft
   use dispatch, only: kernel_set, kernels_for
   use gemm_plan, only: blocking, choose_blocks, problem, register_tile
   use requests, only: request, view, tensor_unit, copy_of, out_of_memory
   implicit none (type, external)
   private
   public :: axpy, axpy_batch, first_touch, gemm, gemm_blocks, stream, peak
   public :: tensor_product, fused_product, team_size, release_threads

   integer(c_int64_t), parameter :: fp64_bytes = 8

contains

   subroutine axpy(asked, views, alpha, team) bind(c, name="objblas_axpy")
      type(request), intent(in) :: asked
      type(view), intent(in) :: views(2)
      real(c_double), value, intent(in) :: alpha
      integer(c_int64_t), intent(out) :: team
      type(kernel_set) :: kernels
      integer(c_int64_t) :: step

      kernels = kernels_for(asked%isa, views(1)%element_bytes)
      team = 0
      do step = 0, asked%calls - 1
         team = kernels%axpy(asked, alpha, copy_of(views(1), asked, step), copy_of(views(2), asked, step))
      end do
   end subroutine axpy

   subroutine axpy_batch(asked, views, alpha, bounds, count) bind(c, name="objblas_axpy_batch")
      type(request), intent(in) :: asked
      type(view), intent(in) :: views(2)
      real(c_double), value, intent(in) :: alpha
      integer(c_int64_t), value, intent(in) :: count
      integer(c_int64_t), intent(in) :: bounds(count)
      type(kernel_set) :: kernels
      integer(c_int64_t) :: step

      kernels = kernels_for(asked%isa, views(1)%element_bytes)
      do step = 1, asked%calls
         call kernels%axpy_batch(asked, alpha, views(1), views(2), bounds)
      end do
   end subroutine axpy_batch

   subroutine first_touch(asked, array) bind(c, name="objblas_first_touch")
      type(request), intent(in) :: asked
      type(view), intent(in) :: array
      type(kernel_set) :: kernels
      integer(c_int64_t) :: step

      kernels = kernels_for(asked%isa, array%element_bytes)
      do step = 0, asked%calls - 1
         call kernels%first_touch(asked, copy_of(array, asked, step))
      end do
   end subroutine first_touch

   subroutine gemm(asked, views, alpha, beta, team) bind(c, name="objblas_gemm")
      type(request), intent(in) :: asked
      type(view), intent(in) :: views(3)
      real(c_double), value, intent(in) :: alpha, beta
      integer(c_int64_t), intent(out) :: team
      type(kernel_set) :: kernels
      integer(c_int64_t) :: step

      kernels = kernels_for(asked%isa, views(1)%element_bytes)
      team = 0
      do step = 0, asked%calls - 1
         team = kernels%gemm(asked, alpha, copy_of(views(1), asked, step), copy_of(views(2), asked, step), &
                             beta, copy_of(views(3), asked, step))
         if (team == out_of_memory) return
      end do
   end subroutine gemm

   !> The cache blocks that one thread would use on column-major operands of this shape.
   subroutine gemm_blocks(asked, tile, sizes, chosen) bind(c, name="objblas_gemm_blocks")
      type(request), intent(in) :: asked
      integer(c_int64_t), intent(in) :: tile(4), sizes(3)
      integer(c_int64_t), intent(out) :: chosen(3)
      integer(c_int64_t), parameter :: one = 1
      type(blocking) :: blocks

      blocks = choose_blocks(asked, register_tile(tile(1), tile(2), tile(3), tile(4)), &
                             problem(sizes(1), sizes(2), sizes(3), [one, sizes(1)], [one, sizes(3)], [one, sizes(1)]))
      chosen = [blocks%m, blocks%n, blocks%k]
   end subroutine gemm_blocks

   subroutine stream(asked, arrays, sweeps, share, total) bind(c, name="objblas_stream")
      type(request), intent(in) :: asked
      type(view), intent(in) :: arrays
      integer(c_int64_t), value, intent(in) :: sweeps, share
      real(c_double), intent(out) :: total
      type(kernel_set) :: kernels

      kernels = kernels_for(asked%isa, fp64_bytes)
      total = kernels%stream(asked, arrays, sweeps, share)
   end subroutine stream

   subroutine peak(asked, element_bytes, steps, total) bind(c, name="objblas_peak")
      type(request), intent(in) :: asked
      integer(c_int64_t), value, intent(in) :: element_bytes, steps
      real(c_double), intent(out) :: total
      type(kernel_set) :: kernels

      kernels = kernels_for(asked%isa, fp64_bytes)
      total = kernels%peak(asked, element_bytes, steps)
   end subroutine peak

   subroutine tensor_product(asked, unit, m, n, k, a_high, a_low, b_high, b_low, x, dx) &
      bind(c, name="objblas_tensor_product")
      type(request), intent(in) :: asked
      type(tensor_unit), intent(in) :: unit
      integer(c_int64_t), value, intent(in) :: m, n, k
      real(c_float), intent(in) :: a_high(k, m), a_low(k, m), b_high(n, k), b_low(n, k)
      real(c_float), intent(inout) :: x(n, m), dx(n, m)
      type(kernel_set) :: kernels

      kernels = kernels_for(asked%isa, fp64_bytes)
      call kernels%tensor_product(unit, asked%threads, m, n, k, a_high, a_low, b_high, b_low, x, dx)
   end subroutine tensor_product

   subroutine fused_product(asked, m, n, k, a, b, x) bind(c, name="objblas_fused_product")
      type(request), intent(in) :: asked
      integer(c_int64_t), value, intent(in) :: m, n, k
      real(c_float), intent(in) :: a(k, m), b(n, k)
      real(c_float), intent(inout) :: x(n, m)
      type(kernel_set) :: kernels

      kernels = kernels_for(asked%isa, fp64_bytes)
      call kernels%fused_product(asked%threads, m, n, k, a, b, x)
   end subroutine fused_product

   !> The team that OpenMP really gives: OMP_THREAD_LIMIT and OMP_DYNAMIC can shrink it.
   subroutine team_size(threads, team) bind(c, name="objblas_team_size")
      integer(c_int64_t), value, intent(in) :: threads
      integer(c_int64_t), intent(out) :: team

      !$omp parallel num_threads(int(threads))
      !$omp single
      team = omp_get_num_threads()
      !$omp end single
      !$omp end parallel
   end subroutine team_size

   !> End the calling thread's OpenMP pool. The next parallel region makes a new one.
   subroutine release_threads(status) bind(c, name="objblas_release_threads")
      integer(c_int64_t), intent(out) :: status

      status = omp_pause_resource_all(omp_pause_soft)
   end subroutine release_threads

end module boundary
