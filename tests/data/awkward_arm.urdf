<?xml version="1.0"?>
<!-- Joints out of order, a slanted axis, fixed joints inside the chain, a raised mount, a sliding
     finger, placeholder limits, a missing mesh, few inertials and an undeclared XML prefix. -->
<robot name="awkward" xmlns:xacro="http://www.ros.org/wiki/xacro">
  <joint name="tcp_joint" type="fixed">
    <parent link="hand"/><child link="tcp"/><origin xyz="0.06 0 0"/>
  </joint>
  <joint name="slide" type="prismatic">
    <parent link="hand"/><child link="pad"/><origin xyz="0.04 0.03 0"/>
    <axis xyz="0 1 0"/><limit lower="0" upper="0.02" effort="1" velocity="1"/>
  </joint>
  <joint name="wrist" type="revolute">
    <parent link="forearm"/><child link="hand"/><origin xyz="0.12 0 0" rpy="0.3 0 0"/>
    <axis xyz="0 0.8 0.6"/><limit lower="0" upper="0" effort="0" velocity="0"/>
  </joint>
  <joint name="elbow" type="revolute">
    <parent link="upper"/><child link="forearm"/><origin xyz="0.13 0 0"/>
    <axis xyz="0 -1 0"/><limit lower="-2.4" upper="0.2" effort="1" velocity="1"/>
  </joint>
  <joint name="shoulder" type="revolute">
    <parent link="bracket"/><child link="upper"/><origin xyz="0.02 0 0"/>
    <axis xyz="0 1 0"/><limit lower="-1.2" upper="1.6" effort="1" velocity="1"/>
  </joint>
  <joint name="bracket_joint" type="fixed">
    <parent link="turret"/><child link="bracket"/>
    <origin xyz="0 0 0.03" rpy="0 -1.5707963267948966 0"/>
  </joint>
  <joint name="turn" type="continuous">
    <parent link="base"/><child link="turret"/><origin xyz="0 0 0.05"/><axis xyz="0 0 1"/>
  </joint>
  <joint name="mount" type="fixed">
    <parent link="world"/><child link="base"/><origin xyz="0 0 0.75"/>
  </joint>
  <link name="world"/>
  <link name="base">
    <collision><origin xyz="0 0 0.02"/><geometry><box size="0.06 0.06 0.04"/></geometry></collision>
  </link>
  <link name="turret">
    <collision><origin xyz="0 0 0.02"/><geometry><sphere radius="0.02"/></geometry></collision>
  </link>
  <link name="bracket"/>
  <link name="upper">
    <inertial><mass value="0.1"/><inertia ixx="1" iyy="1" izz="1" ixy="0" ixz="0" iyz="0"/></inertial>
    <collision><origin xyz="0.065 0 0" rpy="0 1.5708 0"/><geometry><cylinder radius="0.018" length="0.13"/></geometry></collision>
  </link>
  <link name="forearm">
    <collision><geometry><mesh filename="package://awkward/meshes/forearm.obj" scale="0.001 0.001 0.001"/></geometry></collision>
  </link>
  <link name="hand">
    <collision><origin xyz="0.02 0 0"/><geometry><box size="0.04 0.03 0.02"/></geometry></collision>
  </link>
  <link name="pad">
    <collision><geometry><box size="0.04 0.01 0.01"/></geometry></collision>
  </link>
  <link name="tcp"/>
  <gazebo><sensor:camera name="eye"/></gazebo>
</robot>
