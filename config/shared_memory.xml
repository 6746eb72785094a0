<?xml version="1.0" encoding="UTF-8"?>
<!--
  Fast DDS's default shared-memory segment is 512 kB, so raw images and dense clouds overflow it and
  are lost. The segment belongs to the PUBLISHER: set this where the camera and lidar drivers start.

    export FASTRTPS_DEFAULT_PROFILES_FILE=$(ros2 pkg prefix fbocc_ros)/share/fbocc_ros/config/shared_memory.xml

  Each process that uses it takes 128 MB of /dev/shm. Docker's default is 64 MB: raise its shm-size.
  The built-in transports stay, so other machines and the discovery range work as before.
-->
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <transport_descriptors>
    <transport_descriptor>
      <transport_id>large_shared_memory</transport_id>
      <type>SHM</type>
      <segment_size>134217728</segment_size>
      <port_queue_capacity>4096</port_queue_capacity>
    </transport_descriptor>
  </transport_descriptors>
  <participant profile_name="large_messages" is_default_profile="true">
    <rtps>
      <userTransports>
        <transport_id>large_shared_memory</transport_id>
      </userTransports>
    </rtps>
  </participant>
</profiles>
