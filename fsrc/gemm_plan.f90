!> The rules that shape a GEMM: which way round, how many threads, which blocks, what to pack.
module gemm_plan
   use, intrinsic :: iso_fortran_env, only: int64, real64
   use requests, only: request, gemm_auto
   implicit none (type, external)
   private
   public :: register_tile, problem, division, blocking
   public :: better_transposed, divide, choose_blocks, round_up

   type :: register_tile
      integer(int64) :: rows, columns, lanes, element_bytes
   end type register_tile

   !> Sizes, and each operand's steps down a column and along a row.
   type :: problem
      integer(int64) :: m, n, k, a_steps(2), b_steps(2), c_steps(2)
   end type problem

   !> How many pieces m, n and k are cut into, and the size of one.
   type :: division
      integer(int64) :: pieces(3), m, n, k
   end type division

   type :: blocking
      integer(int64) :: m, n, k
      logical :: pack_a, pack_b, prefetch_c
   end type blocking

contains

   pure logical function better_transposed(tile, job)
      type(register_tile), intent(in) :: tile
      type(problem), intent(in) :: job

      better_transposed = .false.
   end function better_transposed

   pure type(division) function divide(asked, tile, job) result(best)
      type(request), intent(in) :: asked
      type(register_tile), intent(in) :: tile
      type(problem), intent(in) :: job
      type(division) :: cut
      integer(int64) :: team, down, across, deep

      best = division(1, job%m, job%n, job%k)
      team = min(asked%threads, int(cost(tile, best)/15000, int64))
      do down = 1, team
         do across = 1, team/down
            deep = merge(team/(down*across), 1_int64, job%m*job%n <= 128*128)
            cut%m = round_up(ceiling_ratio(job%m, down), tile%rows)
            cut%n = ceiling_ratio(job%n, across)
            cut%k = ceiling_ratio(job%k, deep)
            cut%pieces = ceiling_ratio([job%m, job%n, job%k], [cut%m, cut%n, cut%k])
            if (cost(tile, cut) < cost(tile, best)) best = cut
         end do
      end do
   end function divide

   !> Roughly the cycles that one piece takes: two vector multiply-adds a cycle, and its traffic.
   pure real(real64) function cost(tile, cut)
      type(register_tile), intent(in) :: tile
      type(division), intent(in) :: cut
      real(real64) :: m, n, k

      m = real(cut%m, real64)
      n = real(cut%n, real64)
      k = real(cut%k, real64)
      cost = m*n*k/(2*tile%lanes) + (1.1_real64*m*k + k*n + m*n)*tile%element_bytes/16 + 2*m*n*(cut%pieces(3) - 1)
   end function cost

   pure type(blocking) function choose_blocks(asked, tile, job) result(blocks)
      type(request), intent(in) :: asked
      type(register_tile), intent(in) :: tile
      type(problem), intent(in) :: job

      blocks%pack_a = .not. (btest(asked%chunk, 0) .and. job%a_steps(1) == 1)
      blocks%pack_b = .not. btest(asked%chunk, 1)
      blocks%prefetch_c = .not. btest(asked%chunk, 2)
      blocks%k = even_share(job%k, merge(asked%tile_k, 256_int64, asked%tile_k > 0), 1_int64)
      blocks%m = even_share(job%m, merge(asked%tile_m, asked%l2_bytes/2/tile%element_bytes/blocks%k, asked%tile_m > 0), tile%rows)
      blocks%n = even_share(job%n, merge(asked%tile_n, 2048_int64, asked%tile_n > 0), tile%columns)
   end function choose_blocks

   !> The size of equal blocks of about `most` that cover `length`: no sliver is left at the end.
   pure integer(int64) function even_share(length, most, multiple)
      integer(int64), intent(in) :: length, most, multiple

      even_share = round_up(ceiling_ratio(length, ceiling_ratio(length, max(most, multiple))), multiple)
   end function even_share

   elemental integer(int64) function round_up(length, multiple)
      integer(int64), intent(in) :: length, multiple

      round_up = ceiling_ratio(length, multiple)*multiple
   end function round_up

   elemental integer(int64) function ceiling_ratio(length, divisor)
      integer(int64), intent(in) :: length, divisor

      ceiling_ratio = (length + divisor - 1)/divisor
   end function ceiling_ratio

end module gemm_plan
