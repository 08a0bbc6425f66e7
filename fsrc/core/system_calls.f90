!> Interfaces to workspace.c, prefetch.c and pool.c.
module system_calls
   use, intrinsic :: iso_c_binding, only: c_funptr, c_int, c_int64_t, c_ptr
   implicit none (type, external)
   private
   public :: workspace, large_workspace, trim_large_workspace, prefetch, prefetch_to_l1, pool_run, pool_end
   public :: notebook, notebook_bytes

   integer(c_int64_t), parameter :: notebook_bytes = 3968

   interface
      !> The calling thread's scratch memory, valid until its next call; null if there is none.
      type(c_ptr) function workspace(bytes) bind(c, name="objblas_workspace")
         import :: c_int64_t, c_ptr
         implicit none (type, external)
         integer(c_int64_t), value, intent(in) :: bytes
      end function workspace

      !> A second one, for a kernel that calls others. After its use, trimming frees it if it is very large.
      type(c_ptr) function large_workspace(bytes) bind(c, name="objblas_large_workspace")
         import :: c_int64_t, c_ptr
         implicit none (type, external)
         integer(c_int64_t), value, intent(in) :: bytes
      end function large_workspace

      subroutine trim_large_workspace() bind(c, name="objblas_trim_large_workspace")
         implicit none (type, external)
      end subroutine trim_large_workspace

      !> A few bytes that the calling thread keeps from call to call. At first they are zeros.
      type(c_ptr) function notebook() bind(c, name="objblas_notebook")
         import :: c_ptr
         implicit none (type, external)
      end function notebook

      !> Only for a module that its meson.build marks with `prefetches`.
      subroutine prefetch(address) bind(c, name="objblas_prefetch")
         import :: c_int64_t
         implicit none (type, external)
         integer(c_int64_t), value, intent(in) :: address
      end subroutine prefetch

      subroutine prefetch_to_l1(address) bind(c, name="objblas_prefetch_to_l1")
         import :: c_int64_t
         implicit none (type, external)
         integer(c_int64_t), value, intent(in) :: address
      end subroutine prefetch_to_l1

      integer(c_int) function pool_run(run, job, bytes, tasks, team, openmp_team) bind(c, name="objblas_pool_run")
         import :: c_funptr, c_int, c_int64_t, c_ptr
         implicit none (type, external)
         type(c_funptr), value, intent(in) :: run
         type(c_ptr), value, intent(in) :: job
         integer(c_int64_t), value, intent(in) :: bytes, tasks, team, openmp_team
      end function pool_run

      subroutine pool_end() bind(c, name="objblas_pool_end")
         implicit none (type, external)
      end subroutine pool_end
   end interface

end module system_calls
