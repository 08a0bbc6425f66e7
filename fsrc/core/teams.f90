!> Shares a job's tasks among threads: those of pool.c where the request allows, or else OpenMP's.
module teams
   use, intrinsic :: iso_c_binding, only: c_funloc, c_int64_t, c_ptr
   use, intrinsic :: iso_fortran_env, only: int64, real64
   use omp_lib, only: omp_get_num_places, omp_get_thread_num
   use requests, only: request
   use system_calls, only: pool_run
   implicit none (type, external)
   private
   public :: worthwhile_team, share_out, on_each_thread

   !> A thread must have about this many cycles of work to be worth waking: one of OpenMP's, and one of ours.
   real(real64), parameter :: least_cycles = 12000, least_pooled_cycles = 4000
   !> Threads are told one after another, each at the cost of a cache line passed between cores.
   real(real64), parameter :: cycles_to_tell = 400

   abstract interface
      subroutine one_task(job, task) bind(c)
         import :: c_int64_t, c_ptr
         implicit none (type, external)
         type(c_ptr), value, intent(in) :: job
         integer(c_int64_t), value, intent(in) :: task  !< counted from zero
      end subroutine one_task

      subroutine thread_note(thread) bind(c)
         import :: c_int64_t
         implicit none (type, external)
         integer(c_int64_t), value, intent(in) :: thread
      end subroutine thread_note
   end interface

contains

   !> How many of the threads asked for will shorten a job that takes one thread so many cycles.
   pure integer(int64) function worthwhile_team(asked, cycles) result(team)
      type(request), intent(in) :: asked
      real(real64), intent(in) :: cycles

      team = max(1_int64, int(min(real(asked%threads, real64), sqrt(cycles/cycles_to_tell), &
                                  cycles/merge(least_pooled_cycles, least_cycles, asked%pooled /= 0)), int64))
   end function worthwhile_team

   !> With one task a thread, each thread gets the same task every time, and finds its data in cache.
   !> `job` is what the tasks need to know, and `bits` its storage size.
   subroutine share_out(asked, run, job, bits, tasks, team)
      type(request), intent(in) :: asked
      procedure(one_task) :: run
      type(c_ptr), intent(in) :: job
      integer, intent(in) :: bits
      integer(int64), intent(in) :: tasks, team
      integer(int64) :: task

      if (min(team, tasks) <= 1) then  ! even a one-thread region costs a microsecond
         do task = 0, tasks - 1
            call run(job, task)
         end do
         return
      end if
      if (asked%pooled /= 0) then
         if (pool_run(c_funloc(run), job, int(bits/8, int64), tasks, min(team, tasks), &
                      merge(asked%threads, 0_int64, omp_get_num_places() > 0)) /= 0) return
      end if
      if (tasks <= team) then
         !$omp parallel do num_threads(int(team)) schedule(static)
         do task = 0, tasks - 1
            call run(job, task)
         end do
      else
         !$omp parallel do num_threads(int(team)) schedule(dynamic)
         do task = 0, tasks - 1
            call run(job, task)
         end do
      end if
   end subroutine share_out

   !> pool.c learns from this where OpenMP binds its threads.
   subroutine on_each_thread(note, team) bind(c, name="objblas_on_each_thread")
      procedure(thread_note) :: note
      integer(c_int64_t), value, intent(in) :: team

      !$omp parallel num_threads(int(team))
      call note(int(omp_get_thread_num(), c_int64_t))
      !$omp end parallel
   end subroutine on_each_thread

end module teams
