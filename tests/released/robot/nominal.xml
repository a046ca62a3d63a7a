<mujoco model="arm">
  <!-- A first guess. arm-sample.csv was simulated with a delay of 0.012 s, sensor noise of
       0.001 rad and 0.02 rad/s, and these values for the shoulder and the elbow:
       armature 0.03, 0.01; damping 0.2, 0.1; frictionloss 0.3, 0.15; ref 0.02, -0.03. -->
  <compiler angle="radian"/>

  <option timestep="0.0025" integrator="implicitfast"/>

  <worldbody>
    <body name="upper">
      <joint name="shoulder" axis="0 1 0"/>
      <geom size="0.02" fromto="0 0 0 0 0 -0.3" type="capsule" mass="1"/>
      <body name="lower" pos="0 0 -0.3">
        <joint name="elbow" axis="0 1 0"/>
        <geom size="0.02" fromto="0 0 0 0 0 -0.25" type="capsule" mass="0.6"/>
      </body>
    </body>
  </worldbody>

  <actuator>
    <position name="shoulder" joint="shoulder" kp="15" kv="0.5"/>
    <position name="elbow" joint="elbow" kp="15" kv="0.5"/>
  </actuator>
</mujoco>
