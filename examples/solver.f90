!> A small reaction-diffusion solver, for the manual to profile.
module waves
   use, intrinsic :: iso_fortran_env, only: real64
   implicit none (type, external)
   private
   public :: diffuse, react

contains

   !> A five-point stencil: few flops for each number that it moves.
   subroutine diffuse(old, new)
      real(real64), contiguous, intent(in) :: old(:, :)
      real(real64), contiguous, intent(inout) :: new(:, :)
      integer :: i, j

      !$omp parallel do schedule(runtime)
      do j = 2, size(old, 2) - 1
         do i = 2, size(old, 1) - 1
            new(i, j) = 0.6_real64*old(i, j) + 0.1_real64*(old(i - 1, j) + old(i + 1, j) + old(i, j - 1) + old(i, j + 1))
         end do
      end do
   end subroutine diffuse

   !> Short steps of a cubic reaction, a column at a time: many flops on data in cache.
   subroutine react(u)
      real(real64), contiguous, intent(inout) :: u(:, :)
      integer :: i, j, substep

      !$omp parallel do schedule(runtime)
      do j = 1, size(u, 2)
         do substep = 1, 8
            !$omp simd
            do i = 1, size(u, 1)
               u(i, j) = u(i, j) + 0.01_real64*u(i, j)*(1 - u(i, j))*(u(i, j) - 0.25_real64)
            end do
         end do
      end do
   end subroutine react

end module waves

program solver
   use, intrinsic :: iso_fortran_env, only: real64
   use waves, only: diffuse, react
   implicit none (type, external)

   integer, parameter :: n = 400
   real(real64), allocatable :: u(:, :), v(:, :)
   integer :: step

   allocate (u(n, n), v(n, n), source=0.1_real64)
   u(n/4:n/2, n/4:n/2) = 0.9_real64
   do step = 1, 80
      call diffuse(u, v)
      call react(v)
      call diffuse(v, u)
      call react(u)
   end do
   print "(a, f10.7)", "mean concentration:", sum(u)/n**2
end program solver
