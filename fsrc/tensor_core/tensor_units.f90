!> One architecture's tensor core, and how a product is fed to it.
module tensor_units
   use, intrinsic :: iso_c_binding, only: c_int64_t
   implicit none (type, external)
   private
   public :: tensor_unit

   type, bind(c) :: tensor_unit
      integer(c_int64_t) :: block_length, fraction_bits, lowest_exponent, input_exponent
      integer(c_int64_t) :: sum_bits  !< that a block's sum keeps after its leading one
      integer(c_int64_t) :: step, round_nearest, corrected
   end type tensor_unit

end module tensor_units
