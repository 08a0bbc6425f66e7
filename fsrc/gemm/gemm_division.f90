!> How a GEMM is divided among threads: how many are worth waking, and which piece each gets.
module gemm_division
   use, intrinsic :: iso_fortran_env, only: int64, real64
   use gemm_problem, only: problem, register_tile
   use gemm_plan, only:  ceiling_ratio, round_up
   use requests, only: request
   use teams, only: worthwhile_team
   implicit none (type, external)
   private
   public :: division, region, divide, region_of, serial_cycles

   !> k is cut only for a C this small, as every layer needs a C of its own.
   integer(int64), parameter :: largest_layer = 128*128
   !> A piece gets one more slice from each of these lengths on. Each slice packs an operand again, which
   !> costs as much as six more rows or columns.
   integer(int64), parameter :: sliced_lengths(*) = [640, 1024, 2048]
   real(real64), parameter :: least_sliced_cycles = 1200000
   real(real64), parameter :: cycles_a_shared_line = 150

   !> How many pieces m, n and k are cut into, and the size of one.
   type :: division
      integer(int64) :: pieces(3), m, n, k
      integer(int64) :: slices = 1  !< of each piece, ever thinner, so that a fast core can help a slow one
   end type division

   !> One task: where it starts, how large it is, and which layer of k it belongs to.
   type :: region
      integer(int64) :: i, j, p, m, n, k, layer
   end type region

contains

   !> Of all grids that the threads can fill, the one whose largest piece is cheapest.
   pure type(division) function divide(asked, tile, job) result(best)
      type(request), intent(in) :: asked
      type(register_tile), intent(in) :: tile
      type(problem), intent(in) :: job
      type(division) :: cut
      integer(int64) :: team, down, across, deep

      best = division(1, job%m, job%n, job%k)
      if (asked%threads == 1 ) return
      team = worthwhile_team(asked, cycles(tile, job, best))
      if (team < 2) return
      do down = 1, team
         do across = 1, team/down
            deep = merge(team/(down*across), 1_int64, job%m*job%n <= largest_layer)
            cut%m = min(job%m, round_up(ceiling_ratio(job%m, down), tile%rows))
            cut%n = min(job%n, round_up(ceiling_ratio(job%n, across), tile%columns))
            cut%k = ceiling_ratio(job%k, deep)
            cut%pieces = ceiling_ratio([job%m, job%n, job%k], [cut%m, cut%n, cut%k])
            if (cycles(tile, job, cut) < cycles(tile, job, best)) best = cut
         end do
      end do
      if (product(best%pieces) > 1 .and. cycles(tile, job, best) > least_sliced_cycles .and. job%n > 1) then
         best%slices = 1 + count(max(best%m, best%n) >= sliced_lengths)
      end if
   end function divide

   !> Tasks are numbered slice by slice, so that the thick ones are handed out first.
   pure type(region) function region_of(cut, tile, job, task) result(own)
      type(division), intent(in) :: cut
      type(register_tile), intent(in) :: tile
      type(problem), intent(in) :: job
      integer(int64), intent(in) :: task

      own%i = mod(task, cut%pieces(1))*cut%m
      own%j = mod(task/cut%pieces(1), cut%pieces(2))*cut%n
      own%layer = mod(task/product(cut%pieces(:2)), cut%pieces(3))
      own%p = own%layer*cut%k
      own%m = min(cut%m, job%m - own%i)
      own%n = min(cut%n, job%n - own%j)
      own%k = min(cut%k, job%k - own%p)
      if (cut%m > cut%n) then
         call narrow(own%i, own%m, tile%rows)
      else
         call narrow(own%j, own%n, tile%columns)
      end if
   contains
      !> Each slice takes three quarters of what is left, and the last takes all.
      pure subroutine narrow(first, length, multiple)
         integer(int64), intent(inout) :: first, length
         integer(int64), intent(in) :: multiple
         integer(int64) :: slice, thickness

         do slice = 1, cut%slices - 1
            thickness = min(length, round_up(3*length/4, multiple))
            if (slice > task/product(cut%pieces)) then
               length = thickness
               return
            end if
            first = first + thickness
            length = length - thickness
         end do
      end subroutine narrow
   end function region_of

   pure real(real64) function serial_cycles(tile, job)
      type(register_tile), intent(in) :: tile
      type(problem), intent(in) :: job

      serial_cycles = cycles(tile, job, division(1, job%m, job%n, job%k))
   end function serial_cycles

   !> Roughly what one piece takes: two vector multiply-adds a cycle, 16 bytes of operand a cycle,
   !> and the sum over the layers.
   pure real(real64) function cycles(tile, job, cut)
      type(register_tile), intent(in) :: tile
      type(problem), intent(in) :: job
      type(division), intent(in) :: cut

      cycles = real(cut%m, real64)*real(cut%n, real64)*real(cut%k, real64)/real(2*tile%lanes, real64) &
               + traffic(cut%m, cut%k, job%a_steps) + traffic(cut%k, cut%n, job%b_steps) &
               + traffic(cut%m, cut%n, job%c_steps) + real(2*cut%m*cut%n*(cut%pieces(3) - 1), real64)
      ! Where a run of C is cut, two threads store to one cache line.
      if (cut%pieces(1) > 1 .and. job%c_steps(1) == 1) cycles = cycles + cycles_a_shared_line*real(cut%n, real64)
      if (cut%pieces(2) > 1 .and. job%c_steps(2) == 1) cycles = cycles + cycles_a_shared_line*real(cut%m, real64)
   contains
      !> Each contiguous run starts with a miss, so cutting runs short costs extra.
      pure real(real64) function traffic(rows, columns, steps)
         integer(int64), intent(in) :: rows, columns, steps(2)
         integer(int64) :: runs

         runs = merge(columns, rows, abs(steps(1)) <= abs(steps(2)))
         traffic = real(rows*columns*tile%element_bytes/16 + 8*runs, real64)
      end function traffic
   end function cycles

end module gemm_division
