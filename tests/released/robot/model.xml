<mujoco model="arm">
  <!-- A first guess. arm-sample.csv was simulated with a delay of 0.012 s, sensor noise of
       0.001 rad and 0.02 rad/s, and these values for the shoulder and the elbow:
       armature 0.03, 0.01; damping 0.2, 0.1; frictionloss 0.3, 0.15; ref 0.02, -0.03. -->
  <compiler angle="radian"/>

  <option timestep="0.0025" integrator="implicitfast"/>

  <worldbody>
    <body name="upper">
      <joint name="shoulder" ref="0.020093403472871953" springref="0.020093403472871953" armature="0.030061650065598626" damping="0.19969565523850102" frictionloss="0.3009280792129148" axis="0 1 0"/>
      <geom size="0.02" fromto="0 0 0 0 0 -0.3" type="capsule" mass="1"/>
      <body name="lower" pos="0 0 -0.3">
        <joint name="elbow" ref="-0.030314141133126783" springref="-0.030314141133126783" armature="0.010049336287093969" damping="0.10060938778628306" frictionloss="0.1503301519455472" axis="0 1 0"/>
        <geom size="0.02" fromto="0 0 0 0 0 -0.25" type="capsule" mass="0.6"/>
      </body>
    </body>
  </worldbody>

  <actuator>
    <position name="shoulder" joint="shoulder" nsample="41" interp="linear" delay="0.0119420456595128" kp="15" kv="0.5"/>
    <position name="elbow" joint="elbow" nsample="41" interp="linear" delay="0.0119420456595128" kp="15" kv="0.5"/>
  </actuator>
</mujoco>
