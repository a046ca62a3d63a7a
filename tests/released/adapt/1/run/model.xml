<mujoco model="inverted pendulum">
  <compiler inertiafromgeom="auto"/>

  <option timestep="0.02" gravity="0 0 -9.81" integrator="RK4"/>

  <size nstack="3000"/>

  <default>
    <joint damping="1" limited="true"/>
    <geom contype="0" friction="1 0.1 0.1" rgba="0.7 0.7 0 1"/>
    <motor ctrlrange="-3 3"/>
  </default>

  <worldbody>
    <geom name="rail" size="0.02 1" quat="0.707 0 0.707 0" type="capsule" rgba="0.3 0.3 0.7 1"/>
    <body name="cart">
      <joint name="slider" type="slide" range="-1 1" axis="1 0 0"/>
      <geom name="cart" size="0.1 0.1" quat="0.707 0 0.707 0" type="capsule"/>
      <body name="pole">
        <joint name="hinge" range="-90 90" axis="0 1 0"/>
        <geom name="cpole" size="0.049 0.3" fromto="0 0 0 0.001 0 0.6" type="capsule" rgba="0 0.7 0.7 1"/>
      </body>
    </body>
  </worldbody>

  <actuator>
    <motor name="slide" joint="slider" ctrllimited="true" gear="100"/>
  </actuator>
</mujoco>
