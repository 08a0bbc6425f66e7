! y = alpha x + y, three ways. Edit a loop, then `make run` rebuilds and measures it.
!
! `wp` is the working precision and `lanes` the numbers in one vector register. The build
! compiles this file once for each precision and instruction set.

!> A plain parallel loop. Whether it is vectorised is up to the compiler.
subroutine omp_loop(alpha, x, y, threads)
   real(wp), value, intent(in) :: alpha
   real(wp), intent(in) :: x(:)
   real(wp), intent(inout) :: y(:)
   integer, intent(in) :: threads
   integer(int64) :: i

   !$omp parallel do num_threads(threads) firstprivate(alpha)
   do i = 1, size(y, kind=int64)
      y(i) = alpha*x(i) + y(i)
   end do
end subroutine omp_loop

!> Threads and explicit SIMD. Each thread's share is a whole number of vectors.
subroutine simd_loop(alpha, x, y, threads)
   real(wp), value, intent(in) :: alpha
   real(wp), intent(in) :: x(:)
   real(wp), intent(inout) :: y(:)
   integer, intent(in) :: threads
   integer(int64) :: i

   !$omp parallel do simd num_threads(threads) firstprivate(alpha) simdlen(lanes) schedule(simd:static)
   do i = 1, size(y, kind=int64)
      y(i) = alpha*x(i) + y(i)
   end do
end subroutine simd_loop

!> The kind of schedule and its chunk are chosen at run time, by --schedule or OMP_SCHEDULE.
subroutine schedule_loop(alpha, x, y, threads)
   real(wp), value, intent(in) :: alpha
   real(wp), intent(in) :: x(:)
   real(wp), intent(inout) :: y(:)
   integer, intent(in) :: threads
   integer(int64) :: i

   !$omp parallel do num_threads(threads) firstprivate(alpha) schedule(runtime)
   do i = 1, size(y, kind=int64)
      y(i) = alpha*x(i) + y(i)
   end do
end subroutine schedule_loop
