! Array syntax, assumed shapes, select case, recursion, complex numbers and OpenMP.
! Each run appends its answers, in hexadecimal, to answers.txt.
module steps
   implicit none
contains
   subroutine relax(u, v)
      real(8), intent(in) :: u(:, :)
      real(8), intent(inout) :: v(:, :)
      integer :: i, j
      !$omp parallel do private(i) schedule(dynamic)
      do j = 2, size(u, 2) - 1
         do i = 2, size(u, 1) - 1
            v(i, j) = 0.25d0*(u(i - 1, j) + u(i + 1, j) + u(i, j - 1) + u(i, j + 1))
         end do
      end do
   end subroutine

   recursive function nested(n, x) result(y)
      integer, intent(in) :: n
      real(4), intent(in) :: x
      real(4) :: y
      select case (mod(n, 7))
      case (0); y = x + 1
      case (1); y = x*0.5
      case (2); y = sqrt(abs(x))
      case (3); y = x/3
      case (4); y = x*x - 1
      case (5); y = 1/(1 + x*x)
      case default; y = -x
      end select
      if (n > 0) y = y + nested(n - 1, y)*0.125
   end function
end module

program awkward
   use steps
   implicit none
   real(8) :: u(131, 67), v(131, 67)
   complex(8) :: z(99)
   integer :: i, unit
   u = reshape([(mod(i*37, 101), i=1, size(u))], shape(u))
   v = u
   do i = 1, 20
      call relax(u, v)
      call relax(v(::2, :), u(::2, :))
      where (u > 50) u = u*0.99d0
   end do
   z = cmplx(u(:99, 5), v(:99, 7), 8)
   z = z*z/(z + 1)
   open (newunit=unit, file="answers.txt", position="append")
   write (unit, "(z16)") sum(u), maxval(v), real(sum(z)), nested(3000, 2.0)
end program
