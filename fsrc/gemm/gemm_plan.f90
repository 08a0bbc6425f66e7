!> The blocks of one thread's GEMM, and what to pack, for a strategy that has been chosen.
!> `packed` always packs both operands. `auto` leaves one where it lies when a copy would not pay.
module gemm_plan
   use, intrinsic :: iso_fortran_env, only: int64
   use gemm_problem, only: register_tile, problem, lies_well
   use requests, only: request, cache_share
   implicit none (type, external)
   private
   public :: all_packed, cached, by_strips, streamed_b, by_dots, by_columns, by_updates, by_short_dots, by_small_a
   public :: blocking, caches, caches_of, most_streams, shallow, slim, thin
   public :: turned, size_blocks, is_one_sweep, even_share, round_up, ceiling_ratio

   ! The strategies, in the order of `STRATEGIES` in kernels/gemm_plan.py.
   integer(int64), parameter :: all_packed = 0, cached = 1, by_strips = 2, streamed_b = 3, by_dots = 4, by_columns = 5, &
                                by_updates = 6, by_short_dots = 7, by_small_a = 8

   !> Up to this many rows or columns, the large operand is reused too little to hide its packing.
   integer(int64), parameter :: thin = 64
   !> Up to this many, it is still better read where it lies, if vectors can run along it.
   integer(int64), parameter :: slim = 128
   !> Up to this many runs through memory, the hardware's prefetcher follows them all.
   integer(int64), parameter :: most_streams = 32
   !> Up to this k, the time goes to writing C, which is quickest down its columns.
   integer(int64), parameter :: shallow = 40
   !> Deeper blocks save no more traffic to C, and leave a block of A too few rows.
   integer(int64), parameter :: deepest = 512

   !> One thread's share of each level, in elements.
   type :: caches
      integer(int64) :: l1, l2, l3
   end type caches

   type :: blocking
      integer(int64) :: strategy, m, n, k
      logical :: pack_a = .true., pack_b = .true.
      integer(int64) :: band = 0     !< if not zero, C is summed in a buffer of this many rows
      logical :: cold_a = .false., cold_b = .false., cold_c = .false.  !< beyond L2, and so worth prefetching
      logical :: a_lies_well = .false.  !< for strips: a tile can load it as vectors
   end type blocking

contains

   !> The request for the transposed product, in which m and n change places.
   pure type(request) function turned(asked)
      type(request), intent(in) :: asked

      turned = asked
      turned%tile_m = asked%tile_n
      turned%tile_n = asked%tile_m
   end function turned

   !> `team` is the threads that share them.
   pure type(caches) function caches_of(asked, element_bytes, team) result(own)
      type(request), intent(in) :: asked
      integer(int64), value, intent(in) :: element_bytes, team

      associate (per_element => trailz(element_bytes))
         own = caches(shiftr(cache_share(asked, 1, team), per_element), shiftr(cache_share(asked, 2, team), per_element), &
                      shiftr(cache_share(asked, 3, team), per_element))
      end associate
   end function caches_of

   !> Tiles that the caller gives overrule the blocks' sizes.
   pure type(blocking) function size_blocks(asked, tile, job, team, strategy) result(blocks)
      type(request), intent(in) :: asked
      type(register_tile), intent(in) :: tile
      type(problem), intent(in) :: job
      integer(int64), intent(in) :: team, strategy
      type(caches) :: own

      blocks = blocking(strategy, 0, 0, 0, .false., .false.)
      if (strategy >= by_columns) return  ! these have no blocks
      own = caches_of(asked, tile%element_bytes, team)
      if (asked%tile_k > 0) then
         blocks = blocking(all_packed, round_up(min(asked%tile_m, job%m), tile%rows), &
                           round_up(min(asked%tile_n, job%n), tile%columns), min(asked%tile_k, job%k))
      else if (strategy == all_packed) then
         blocks = blocks_to_fit(all_packed, tile, job, own, usual_depth(tile, own))
      else if (strategy == by_dots) then
         blocks = plan_dots(tile, job, own)
      else if (strategy == by_strips) then
         blocks = plan_strips(tile, job, own)
      else if (strategy == streamed_b) then
         blocks = plan_streamed_b(tile, job, own)
      else
         blocks = plan_cached(tile, job, own)
      end if
      blocks%cold_b = job%k*job%n > merge(own%l2*tile%prefetch_l2_percent/100, own%l2/2, strategy == by_strips)
      blocks%cold_c = job%m*job%n > own%l1 .and. blocks%band == 0 .and. (job%m > thin .or. job%k <= shallow/2)
   end function size_blocks

   !> The strips cover it at once, straight from B and into C.
   pure logical function is_one_sweep(blocks, k)
      type(blocking), intent(in) :: blocks
      integer(int64), intent(in) :: k

      is_one_sweep = blocks%strategy == by_strips .and. blocks%k >= k .and. blocks%band == 0 .and. .not. blocks%pack_b
   end function is_one_sweep

   !> A's rows are read in runs as long as lets B stay in L2.
   pure type(blocking) function plan_dots(tile, job, own) result(blocks)
      type(register_tile), intent(in) :: tile
      type(problem), intent(in) :: job
      type(caches), intent(in) :: own

      blocks = blocking(by_dots, job%m, job%n, even_share(job%k, own%l2/2/job%n, tile%lanes), .false., &
                        job%b_steps(1) /= 1 .or. job%b_steps(2) < 1)
   end function plan_dots

   !> A large A comes from memory a few columns at a time, and far down each.
   pure type(blocking) function plan_strips(tile, job, own) result(blocks)
      type(register_tile), intent(in) :: tile
      type(problem), intent(in) :: job
      type(caches), intent(in) :: own
      integer(int64), parameter :: page_bytes = 4096, many_strips = 32, many_panels = 12
      integer(int64) :: depth

      blocks = blocking(by_strips, tile%rows, job%n, 0, a_lies_well=lies_well(job))
      blocks%cold_a = job%m*job%k > own%l2*tile%prefetch_l2_percent/100 .and. job%a_steps(1) == 1
      if (job%n > slim .or. job%m*job%k <= own%l2*tile%deep_l2_percent/100 .or. job%a_steps(1) /= 1) then
         depth = deepest
         if (2*job%k*tile%rows > 3*own%l1) depth = min(deepest, 3*own%l1/2/tile%rows)
      else if (job%k <= 2*most_streams .or. job%m <= 4*tile%rows) then
         depth = 2*most_streams
      else if (job%n <= tile%columns .and. (blocks%cold_a .or. job%a_steps(2)*tile%element_bytes > page_bytes/4)) then
         depth = tile%one_pass_depth
      else if (mod(job%a_steps(2)*tile%element_bytes, page_bytes) == 0) then  ! all columns fall in the same cache sets
         depth = tile%crowded_strip_depth
      else
         depth = merge(tile%cold_strip_depth, tile%usual_strip_depth, blocks%cold_a)
      end if
      if (job%n > thin .and. job%b_steps(1) /= 1 .and. job%k*job%n > own%l2) depth = most_streams
      blocks%k = even_share(job%k, depth, 1_int64)
      ! A strip whose columns lie far apart stays in L1 only as a copy.
      blocks%pack_a = job%n > merge(2_int64, many_panels, crowded(tile, job%a_steps(2)))*tile%columns
      blocks%pack_a = .not. blocks%a_lies_well .or. (blocks%pack_a .and. job%a_steps(2)*blocks%k > own%l1)
      blocks%pack_b = minval(job%b_steps) < 0 .or. (job%m > many_strips*tile%rows .and. maxval(job%b_steps) > thin)
      ! Shallow blocks pass over C again and again, so it is summed in a buffer that fits L2.
      if (job%c_steps(1) /= 1 .or. job%c_steps(2) < 0 .or. job%k > merge(1, 4, job%m*job%n > own%l2/2)*blocks%k) then
         blocks%band = even_share(job%m, own%l2/3/job%n, tile%rows)
      end if
   end function plan_strips

   !> A wide B comes from memory. Its columns are panels already, and long runs keep the prefetcher going.
   pure type(blocking) function plan_streamed_b(tile, job, own) result(blocks)
      type(register_tile), intent(in) :: tile
      type(problem), intent(in) :: job
      type(caches), intent(in) :: own

      blocks = blocks_to_fit(streamed_b, tile, job, own, max(usual_depth(tile, own), own%l2/2/round_up(job%m, tile%rows)))
      blocks%n = job%n
      blocks%pack_a = a_needs_packing(tile, job, own, blocks%k)
      blocks%pack_b = .false.
   end function plan_streamed_b

   !> The blocks of `packed`, without the copies that would not pay.
   pure type(blocking) function plan_cached(tile, job, own) result(blocks)
      type(register_tile), intent(in) :: tile
      type(problem), intent(in) :: job
      type(caches), intent(in) :: own

      blocks = blocks_to_fit(cached, tile, job, own, usual_depth(tile, own))
      blocks%pack_a = a_needs_packing(tile, job, own, blocks%k)
      blocks%pack_b = b_needs_packing(tile, job, own, blocks%k)
   end function plan_cached

   !> A panel of B stays in L1, unless L2 is so large that fewer passes over C gain more.
   pure integer(int64) function usual_depth(tile, own)
      type(register_tile), intent(in) :: tile
      type(caches), intent(in) :: own

      usual_depth = min(deepest, max(own%l1*tile%l1_percent/100/tile%columns, own%l2/deepest))
   end function usual_depth

   !> A block of A stays in L2. A block of B stays in L3, beside the A and C that stream through.
   pure type(blocking) function blocks_to_fit(strategy, tile, job, own, depth) result(blocks)
      integer(int64), intent(in) :: strategy, depth
      type(register_tile), intent(in) :: tile
      type(problem), intent(in) :: job
      type(caches), intent(in) :: own
      integer(int64), parameter :: widest_bytes = 8*1024*1024  ! beyond it, packing A again costs under 1%

      blocks%strategy = strategy
      blocks%k = even_share(job%k, depth, 1_int64)
      blocks%m = even_share(job%m, own%l2*tile%l2_percent/100/blocks%k, tile%rows)
      blocks%n = even_share(job%n, max(min(3*own%l3/4, widest_bytes/tile%element_bytes), own%l2)/blocks%k, tile%columns)
   end function blocks_to_fit

   !> Not if it fits L1, or streams well. Yet for very many panels of B, a copy pays by being aligned.
   pure logical function a_needs_packing(tile, job, own, depth) result(needs)
      type(register_tile), intent(in) :: tile
      type(problem), intent(in) :: job
      type(caches), intent(in) :: own
      integer(int64), intent(in) :: depth

      needs = .not. lies_well(job) .or. job%n > 8*thin .or. &
              (job%a_steps(2)*depth > own%l1 .and. .not. streams_well(tile, job%a_steps(2), job%k, job%n))
   end function a_needs_packing

   pure logical function b_needs_packing(tile, job, own, depth) result(needs)
      type(register_tile), intent(in) :: tile
      type(problem), intent(in) :: job
      type(caches), intent(in) :: own
      integer(int64), intent(in) :: depth

      if (min(job%b_steps(1), job%b_steps(2)) /= 1) then
         needs = .true.
      else if (job%b_steps(1) == 1) then  ! a copy pays only if many blocks of A will pass it
         needs = job%m*depth > 3*own%l2
      else if (job%m < tile%rows_to_pack_b .and. .not. crowded(tile, job%b_steps(1)) .and. job%k*job%n <= 16*own%l2) then
         needs = .false.
      else  ! the tile walks across B's lines, which is as quick as a panel while they span little more than L1
         needs = job%b_steps(1)*depth > merge(1, 3, crowded(tile, job%b_steps(1)))*own%l1 .and. &
                 .not. streams_well(tile, job%b_steps(1), job%k, job%m)
      end if
   end function b_needs_packing

   !> With a short k, the prefetcher follows an operand's k runs where they lie. That beats a copy,
   !> if the operand is reused little.
   pure logical function streams_well(tile, step, k, reuse)
      type(register_tile), intent(in) :: tile
      integer(int64), intent(in) :: step, k, reuse

      streams_well = k <= most_streams .and. reuse <= thin/2 .and. .not. crowded(tile, step)
   end function streams_well

   !> Runs that lie a large power of two apart compete for a few of the cache's sets.
   pure logical function crowded(tile, step)
      type(register_tile), intent(in) :: tile
      integer(int64), intent(in) :: step

      crowded = mod(step*tile%element_bytes, 512_int64) == 0
   end function crowded

   !> The size of equal blocks of about `most` that cover `length`: no sliver is left at the end.
   pure integer(int64) function even_share(length, most, multiple)
      integer(int64), intent(in) :: length, most, multiple

      even_share = length
      if (length > most) even_share = ceiling_ratio(length, ceiling_ratio(length, max(most, multiple)))
      even_share = round_up(even_share, multiple)
   end function even_share

   elemental integer(int64) function round_up(length, multiple)
      integer(int64), value, intent(in) :: length, multiple

      round_up = length
      if (multiple > 1) round_up = ceiling_ratio(length, multiple)*multiple  ! a division is slow on older CPUs
   end function round_up

   elemental integer(int64) function ceiling_ratio(length, divisor)
      integer(int64), value, intent(in) :: length, divisor

      ceiling_ratio = (length + divisor - 1)/divisor
   end function ceiling_ratio

end module gemm_plan
