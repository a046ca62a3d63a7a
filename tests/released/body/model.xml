<mujoco model="hopper">
  <compiler angle="degree" inertiafromgeom="auto"/>

  <option timestep="0.002" gravity="0 0 -12.075628352983387" integrator="RK4"/>

  <visual>
    <map znear="0.02"/>
  </visual>

  <default>
    <joint armature="1" damping="1" limited="true"/>
    <geom condim="1" solimp="0.8 0.8 0.01" margin="0.001" rgba="0.8 0.6 0.4 1" material="geom"/>
    <motor ctrlrange="-0.4 0.4" ctrllimited="true"/>
  </default>

  <asset>
    <texture type="skybox" builtin="gradient" rgb1="0.4 0.5 0.6" rgb2="0 0 0" width="100" height="100"/>
    <texture type="cube" name="texgeom" builtin="flat" mark="cross" rgb1="0.8 0.6 0.4" rgb2="0.8 0.6 0.4" markrgb="1 1 1" width="127" height="1278"/>
    <texture type="2d" name="texplane" builtin="checker" rgb1="0 0 0" rgb2="0.8 0.8 0.8" width="100" height="100"/>
    <material name="MatPlane" texture="texplane" texrepeat="60 60" specular="1" shininess="1" reflectance="0.5"/>
    <material name="geom" texture="texgeom" texuniform="true"/>
  </asset>

  <worldbody>
    <geom name="floor" size="20 20 0.125" type="plane" condim="3" friction="0.750654516378294" rgba="0.8 0.9 0.8 1" material="MatPlane"/>
    <light pos="0 0 1.3" dir="-0 0 -1.3" cutoff="100" exponent="1" diffuse="1 1 1" specular="0.1 0.1 0.1" type="directional"/>
    <body name="torso" pos="0 0 1.25">
      <joint name="rootx" type="slide" armature="0" damping="0" pos="0 0 -1.25" axis="1 0 0" limited="false"/>
      <joint name="rootz" type="slide" ref="1.25" armature="0" damping="0" pos="0 0 -1.25" limited="false"/>
      <joint name="rooty" armature="0" damping="0" axis="0 1 0" limited="false"/>
      <geom name="torso_geom" size="0.05 0.19999999999999996" type="capsule" friction="0.6755890647404645"/>
      <camera name="track" xyaxes="1 0 0 0 0 1" pos="0 -3 -0.25" mode="trackcom"/>
      <body name="thigh" pos="0 0 -0.19999999999999996">
        <joint name="thigh_joint" range="-150 0" damping="1.1" axis="0 -1 0"/>
        <geom name="thigh_geom" size="0.05 0.22500000000000003" pos="0 0 -0.2250000000000001" type="capsule" friction="0.6755890647404645"/>
        <body name="leg" pos="0 0 -0.7000000000000001">
          <joint name="leg_joint" range="-150 0" damping="1.1" pos="0 0 0.25" axis="0 -1 0"/>
          <geom name="leg_geom" size="0.04 0.25" type="capsule" friction="0.6755890647404645"/>
          <body name="foot" pos="0.13 0 -0.35">
            <joint name="foot_joint" range="-45 45" damping="1.1" pos="-0.13 0 0.1" axis="0 -1 0"/>
            <geom name="foot_geom" size="0.06 0.195" pos="-0.065 0 0.1" quat="0.7071067811865476 0 -0.7071067811865475 0" type="capsule" friction="1.501309032756588"/>
          </body>
        </body>
      </body>
    </body>
  </worldbody>

  <actuator>
    <general joint="thigh_joint" ctrlrange="-1 1" gear="200" gainprm="1.2025523306827945"/>
    <general joint="leg_joint" ctrlrange="-1 1" gear="200" gainprm="1.2025523306827945"/>
    <general joint="foot_joint" ctrlrange="-1 1" gear="200" gainprm="1.2025523306827945"/>
  </actuator>
</mujoco>
