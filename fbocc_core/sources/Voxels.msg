# A grid of voxels around the vehicle. Voxel (x, y, z) is element (x * size_y + y) * size_z + z.

uint8 STATE_FREE=0
uint8 STATE_OCCUPIED=1
uint8 STATE_UNKNOWN=2

std_msgs/Header header      # the sensors' stamp, and the base frame
string world_frame_id       # the frame that pose is in, usually odom
geometry_msgs/Pose pose     # where the base frame was at the stamp
float64 base_height         # metres from the ground up to the base frame

geometry_msgs/Point origin  # the grid's lower corner in the base frame
float64 voxel_size          # metres
uint32 size_x
uint32 size_y
uint32 size_z

uint8[] semantics           # the best guess for every voxel: an Occ3D class, or 17 for free
uint8[] state               # what is vouched for: STATE_*
uint8[] probability         # of being occupied, with 255 for 1

string[] warnings           # why this output is degraded, if it is
