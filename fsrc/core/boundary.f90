!> Everything Python calls; extension.pyf declares the same routines.
module boundary
   use, intrinsic :: iso_c_binding, only: c_double, c_int64_t
   use omp_lib, only: omp_get_num_threads, omp_pause_resource_all, omp_pause_soft
   use dispatch, only: any_routine, find_routine
   use requests, only: request, view, most_operands
   use system_calls, only: pool_end
   implicit none (type, external)
   private
   public :: run, team_size, release_threads

contains

   !> Repetitions loop here, so a timed batch holds no interpreter time. The last operand is the
   !> output, and sets the precision. `team` is what the routine returned.
   subroutine run(asked, views, count, scalars, scalar_count, team) bind(c, name="objblas_run")
      type(request), intent(in) :: asked
      integer(c_int64_t), value, intent(in) :: count, scalar_count
      type(view), intent(in) :: views(count)
      real(c_double), intent(in) :: scalars(scalar_count)
      integer(c_int64_t), intent(out) :: team
      procedure(any_routine), pointer :: routine

      call find_routine(asked%isa, asked%routine, views(count)%element_bytes, routine)
      if (asked%calls == 1 .and. asked%copies <= 1) then
         team = routine(asked, views, scalars)
      else
         team = repeated(routine, asked, views, scalars)
      end if
   end subroutine run

   integer(c_int64_t) function repeated(routine, asked, views, scalars) result(team)
      procedure(any_routine) :: routine
      type(request), intent(in) :: asked
      type(view), intent(in) :: views(:)
      real(c_double), intent(in) :: scalars(:)
      type(view) :: operands(most_operands)
      integer(c_int64_t) :: step

      operands(:size(views)) = views
      team = 0
      do step = 0, asked%calls - 1
         if (asked%copies > 1) then
            operands(:size(views))%address = views%address + mod(asked%first_copy + step, asked%copies)*views%copy_bytes
         end if
         team = routine(asked, operands(:size(views)), scalars)
         if (team < 0) return
      end do
   end function repeated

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

   !> End our own pool, and the calling thread's OpenMP pool. The next team makes a new one.
   subroutine release_threads(status) bind(c, name="objblas_release_threads")
      integer(c_int64_t), intent(out) :: status

      call pool_end()
      status = omp_pause_resource_all(omp_pause_soft)
   end subroutine release_threads

end module boundary
