!> The rules that shape a GEMM: which way round, how many threads, which blocks, what to pack.
!> `packed` always packs both operands. `auto` leaves one where it lies when a copy would not pay.
module gemm_plan
   use, intrinsic :: iso_fortran_env, only: int64, real64
   use requests, only: request, auto
   implicit none (type, external)
   private
   public :: register_tile, problem, division, region, blocking
   public :: turned, better_transposed, divide, region_of, choose_blocks, round_up

   !> Up to this many rows or columns, the large operand is reused too little to hide its packing.
   integer(int64), parameter :: thin = 64
   !> A thread must have about this many cycles of work to be worth waking.
   real(real64), parameter :: least_cycles = 12000
   !> k is cut only for a C this small, as every layer needs a C of its own.
   integer(int64), parameter :: largest_layer = 128*128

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
      integer(int64) :: slices = 1  !< of each piece, ever thinner, so that a fast core can help a slow one
   end type division

   !> One task: where it starts, how large it is, and which layer of k it belongs to.
   type :: region
      integer(int64) :: i, j, p, m, n, k, layer
   end type region

   type :: blocking
      integer(int64) :: m, n, k
      logical :: pack_a = .true., pack_b = .true.
      integer(int64) :: band = 0  !< if not zero, C is summed in a buffer of this many rows
   end type blocking

contains

   !> The request for the transposed product, in which m and n change places.
   pure type(request) function turned(asked)
      type(request), intent(in) :: asked

      turned = asked
      turned%tile_m = asked%tile_n
      turned%tile_n = asked%tile_m
   end function turned

   !> A is loaded as vectors down its columns, and B a number at a time. So a thin product's large
   !> operand needs no transposing if it plays A when contiguous along m, and B when along k.
   pure logical function better_transposed(tile, job)
      type(register_tile), intent(in) :: tile
      type(problem), intent(in) :: job

      if (job%n == 1 .or. job%k < 4*thin) then
         better_transposed = .false.
      else if (job%a_steps(2) == 1 .and. job%n <= thin) then
         better_transposed = job%m > job%n .or. job%b_steps(2) == 1
      else
         better_transposed = job%b_steps(2) == 1 .and. job%n > thin .and. &
                             (job%m <= 3*tile%columns .or. (job%m <= thin .and. mod(job%m, tile%rows) /= 0))
      end if
   end function better_transposed

   !> Of all grids that the threads can fill, the one whose largest piece is cheapest.
   pure type(division) function divide(asked, tile, job) result(best)
      type(request), intent(in) :: asked
      type(register_tile), intent(in) :: tile
      type(problem), intent(in) :: job
      type(division) :: cut
      integer(int64) :: team, down, across, deep

      best = division(1, job%m, job%n, job%k)
      team = int(min(real(asked%threads, real64), cycles(tile, job, best)/least_cycles), int64)
      if (team < 2) return
      do down = 1, team
         do across = 1, team/down
            deep = merge(team/(down*across), 1_int64, job%m*job%n <= largest_layer)
            cut%m = min(job%m, round_up(ceiling_ratio(job%m, down), tile%rows))
            cut%n = ceiling_ratio(job%n, across)
            cut%k = ceiling_ratio(job%k, deep)
            cut%pieces = ceiling_ratio([job%m, job%n, job%k], [cut%m, cut%n, cut%k])
            if (cycles(tile, job, cut) < cycles(tile, job, best)) best = cut
         end do
      end do
      ! Each slice packs an operand again, which costs as much as six more rows or columns.
      if (product(best%pieces) > 1 .and. cycles(tile, job, best) > 100*least_cycles .and. job%n > 1) then
         best%slices = 1 + count(max(best%m, best%n) >= [640, 1024, 2048])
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

   !> Roughly what one piece takes: two vector multiply-adds a cycle, 16 bytes of operand a cycle,
   !> and the sum over the layers.
   pure real(real64) function cycles(tile, job, cut)
      type(register_tile), intent(in) :: tile
      type(problem), intent(in) :: job
      type(division), intent(in) :: cut

      cycles = real(cut%m, real64)*real(cut%n, real64)*real(cut%k, real64)/real(2*tile%lanes, real64) &
               + traffic(cut%m, cut%k, job%a_steps) + traffic(cut%k, cut%n, job%b_steps) &
               + traffic(cut%m, cut%n, job%c_steps) + real(2*cut%m*cut%n*(cut%pieces(3) - 1), real64)
   contains
      !> Each contiguous run starts with a miss, so cutting runs short costs extra.
      pure real(real64) function traffic(rows, columns, steps)
         integer(int64), intent(in) :: rows, columns, steps(2)
         integer(int64) :: runs

         runs = merge(columns, rows, abs(steps(1)) <= abs(steps(2)))
         traffic = real(rows*columns*tile%element_bytes/16 + 8*runs, real64)
      end function traffic
   end function cycles

   pure type(blocking) function choose_blocks(asked, tile, job) result(blocks)
      type(request), intent(in) :: asked
      type(register_tile), intent(in) :: tile
      type(problem), intent(in) :: job
      integer(int64) :: l1, l2, l3, depth, height, width

      l1 = asked%l1_bytes/tile%element_bytes
      l2 = asked%l2_bytes/tile%element_bytes
      l3 = min(asked%l3_bytes, 8_int64*1024*1024)/tile%element_bytes
      depth = min(512_int64, 9*l1/16/tile%columns)  ! a panel of B takes just over half of L1
      height = 0

      if (asked%variant == auto .and. asked%tile_k == 0) then
         blocks%pack_a = job%a_steps(1) /= 1 .or. job%a_steps(2) < 1 .or. &
                         (job%a_steps(2)*min(depth, job%k) > l1 .and. .not. few_streams(job%a_steps(2), job%n))
         if (job%b_steps(1) == 1) then
            ! Its columns are panels already; a copy pays only if many blocks of A will pass it.
            blocks%pack_b = job%b_steps(2) < 1 .or. job%m*min(depth, job%k) > 3*l2
            ! Then B streams from memory, and long runs keep the prefetcher going.
            if (job%m <= thin .and. job%n > thin) depth = max(depth, l2/2/round_up(job%m, tile%rows))
         else
            blocks%pack_b = .not. (job%b_steps(2) == 1 .and. &
                                   (compact(job%b_steps(1), min(depth, job%k), l1) .or. few_streams(job%b_steps(1), job%m)))
         end if
         if (job%a_steps(1) == 1 .and. job%a_steps(2) > 0 .and. job%n <= thin .and. job%m*job%k > l2 .and. job%m > thin) then
            ! A streams from memory, so read few columns at a time, and far down each.
            depth = min(depth, 128_int64)
            if (job%n <= merge(2, 3, crowded(job%a_steps(2)))*tile%columns) then
               blocks%pack_a = .false.
               depth = merge(8, 12, crowded(job%a_steps(2)))
               height = merge(l1/4, l2/4, crowded(job%a_steps(2)))/depth
            end if
            if (.not. blocks%pack_a .or. job%c_steps(1) /= 1) blocks%band = even_share(job%m, l2/2/job%n, tile%rows)
         end if
      end if

      blocks%k = even_share(job%k, depth, 1_int64)
      if (height == 0) height = l2/2/blocks%k  ! a block of A takes half of L2
      width = max(l3, 2*l2)/blocks%k
      blocks%m = even_share(job%m, height, tile%rows)
      blocks%n = even_share(job%n, width, tile%columns)
      if (asked%tile_k > 0) then
         blocks%m = round_up(min(asked%tile_m, job%m), tile%rows)
         blocks%n = round_up(min(asked%tile_n, job%n), tile%columns)
         blocks%k = min(asked%tile_k, job%k)
      end if
   contains
      !> Runs that lie a large power of two apart compete for a few of the cache's sets.
      pure logical function crowded(step)
         integer(int64), intent(in) :: step

         crowded = mod(step*tile%element_bytes, 512_int64) == 0
      end function crowded

      !> Can the micro-kernel walk down B, `depth` steps of this size, as fast as down a panel? Yes if they
      !> span little more than L1.
      pure logical function compact(step, depth, l1)
         integer(int64), intent(in) :: step, depth, l1

         compact = step > 0 .and. (step*depth <= l1 .or. (step*depth <= 3*l1 .and. .not. crowded(step)))
      end function compact

      !> With a short k, the prefetcher follows an operand's k runs where they lie. That beats a
      !> copy, if the operand is reused little.
      pure logical function few_streams(step, reuse)
         integer(int64), intent(in) :: step, reuse

         few_streams = step > 0 .and. job%k <= thin/2 .and. reuse <= thin/2 .and. .not. crowded(step)
      end function few_streams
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
