!> A product as the planners see it, which is alike for every ISA and precision.
module gemm_problem
   use, intrinsic :: iso_fortran_env, only: int64
   implicit none (type, external)
   private
   public :: register_tile, problem, addresses, flipped, corner, lies_well

   !> A row of the ISA table, for one precision.
   type :: register_tile
      integer(int64) :: rows, columns, lanes, element_bytes, l1_percent, l2_percent
      integer(int64) :: one_pass_depth, usual_strip_depth, cold_strip_depth, crowded_strip_depth
      integer(int64) :: prefetch_l2_percent, deep_l2_percent, rows_to_pack_b
   end type register_tile

   !> Sizes, and each operand's steps down a column and along a row.
   type :: problem
      integer(int64) :: m, n, k, a_steps(2), b_steps(2), c_steps(2)
   end type problem

   !> Where the first elements of A, B and C lie.
   type :: addresses
      integer(int64) :: a, b, c
   end type addresses

   !> For C' = B' A'.
   interface flipped
      module procedure flipped_problem, flipped_addresses
   end interface flipped

contains

   pure type(problem) function flipped_problem(job) result(turned)
      type(problem), intent(in) :: job

      turned = problem(job%n, job%m, job%k, [job%b_steps(2), job%b_steps(1)], [job%a_steps(2), job%a_steps(1)], &
                       [job%c_steps(2), job%c_steps(1)])
   end function flipped_problem

   pure type(addresses) function flipped_addresses(at) result(turned)
      type(addresses), intent(in) :: at

      turned = addresses(at%b, at%a, at%c)
   end function flipped_addresses

   !> Of the part that starts at row i, column j and step p of k.
   pure type(addresses) function corner(job, at, i, j, p, element_bytes)
      type(problem), intent(in) :: job
      type(addresses), intent(in) :: at
      integer(int64), value, intent(in) :: i, j, p, element_bytes

      corner = addresses(at%a + (i*job%a_steps(1) + p*job%a_steps(2))*element_bytes, &
                         at%b + (p*job%b_steps(1) + j*job%b_steps(2))*element_bytes, &
                         at%c + (i*job%c_steps(1) + j*job%c_steps(2))*element_bytes)
   end function corner

   !> Can a register tile load A as vectors, where it lies?
   pure logical function lies_well(job)
      type(problem), intent(in) :: job

      lies_well = job%a_steps(1) == 1 .and. (job%a_steps(2) >= job%m .or. job%k == 1)
   end function lies_well

end module gemm_problem
