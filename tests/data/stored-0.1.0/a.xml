<Annotations>
	<Annotation Id="1" Name="Red" ReadOnly="0" NameReadOnly="0" LineColorReadOnly="0" Incremental="0" Type="4" LineColor="200" Visible="1" Selected="0" MarkupImagePath="" MacroName="">
		<Attributes/>
		<Regions>
			<RegionAttributeHeaders>
				<AttributeHeader Id="9999" Name="Region" ColumnWidth="-1"/>
				<AttributeHeader Id="9997" Name="Length" ColumnWidth="-1"/>
				<AttributeHeader Id="9996" Name="Area" ColumnWidth="-1"/>
				<AttributeHeader Id="9998" Name="Text" ColumnWidth="-1"/>
			</RegionAttributeHeaders>
			<Region Id="1" Type="0" Zoom="1" Selected="0" ImageLocation="" ImageFocus="-1" Length="75.3" Area="449.7" LengthMicrons="0.0" AreaMicrons="0.0" Text="" NegativeROA="0" InputRegionId="0" Analyze="1" DisplayId="1">
				<Attributes/>
				<Vertices>
					<Vertex X="42" Y="64" Z="0"/>
					<Vertex X="41.77" Y="61.66" Z="0"/>
					<Vertex X="41.09" Y="59.41" Z="0"/>
					<Vertex X="39.98" Y="57.33" Z="0"/>
					<Vertex X="38.49" Y="55.51" Z="0"/>
					<Vertex X="36.67" Y="54.02" Z="0"/>
					<Vertex X="34.59" Y="52.91" Z="0"/>
					<Vertex X="32.34" Y="52.23" Z="0"/>
					<Vertex X="30" Y="52" Z="0"/>
					<Vertex X="27.66" Y="52.23" Z="0"/>
					<Vertex X="25.41" Y="52.91" Z="0"/>
					<Vertex X="23.33" Y="54.02" Z="0"/>
					<Vertex X="21.51" Y="55.51" Z="0"/>
					<Vertex X="20.02" Y="57.33" Z="0"/>
					<Vertex X="18.91" Y="59.41" Z="0"/>
					<Vertex X="18.23" Y="61.66" Z="0"/>
					<Vertex X="18" Y="64" Z="0"/>
					<Vertex X="18.23" Y="66.34" Z="0"/>
					<Vertex X="18.91" Y="68.59" Z="0"/>
					<Vertex X="20.02" Y="70.67" Z="0"/>
					<Vertex X="21.51" Y="72.49" Z="0"/>
					<Vertex X="23.33" Y="73.98" Z="0"/>
					<Vertex X="25.41" Y="75.09" Z="0"/>
					<Vertex X="27.66" Y="75.77" Z="0"/>
					<Vertex X="30" Y="76" Z="0"/>
					<Vertex X="32.34" Y="75.77" Z="0"/>
					<Vertex X="34.59" Y="75.09" Z="0"/>
					<Vertex X="36.67" Y="73.98" Z="0"/>
					<Vertex X="38.49" Y="72.49" Z="0"/>
					<Vertex X="39.98" Y="70.67" Z="0"/>
					<Vertex X="41.09" Y="68.59" Z="0"/>
					<Vertex X="41.77" Y="66.34" Z="0"/>
					<Vertex X="42" Y="64" Z="0"/>
				</Vertices>
			</Region>
			<Region Id="2" Type="0" Zoom="1" Selected="0" ImageLocation="" ImageFocus="-1" Length="75.3" Area="449.7" LengthMicrons="0.0" AreaMicrons="0.0" Text="" NegativeROA="0" InputRegionId="0" Analyze="1" DisplayId="2">
				<Attributes/>
				<Vertices>
					<Vertex X="84" Y="64" Z="0"/>
					<Vertex X="83.77" Y="61.66" Z="0"/>
					<Vertex X="83.09" Y="59.41" Z="0"/>
					<Vertex X="81.98" Y="57.33" Z="0"/>
					<Vertex X="80.49" Y="55.51" Z="0"/>
					<Vertex X="78.67" Y="54.02" Z="0"/>
					<Vertex X="76.59" Y="52.91" Z="0"/>
					<Vertex X="74.34" Y="52.23" Z="0"/>
					<Vertex X="72" Y="52" Z="0"/>
					<Vertex X="69.66" Y="52.23" Z="0"/>
					<Vertex X="67.41" Y="52.91" Z="0"/>
					<Vertex X="65.33" Y="54.02" Z="0"/>
					<Vertex X="63.51" Y="55.51" Z="0"/>
					<Vertex X="62.02" Y="57.33" Z="0"/>
					<Vertex X="60.91" Y="59.41" Z="0"/>
					<Vertex X="60.23" Y="61.66" Z="0"/>
					<Vertex X="60" Y="64" Z="0"/>
					<Vertex X="60.23" Y="66.34" Z="0"/>
					<Vertex X="60.91" Y="68.59" Z="0"/>
					<Vertex X="62.02" Y="70.67" Z="0"/>
					<Vertex X="63.51" Y="72.49" Z="0"/>
					<Vertex X="65.33" Y="73.98" Z="0"/>
					<Vertex X="67.41" Y="75.09" Z="0"/>
					<Vertex X="69.66" Y="75.77" Z="0"/>
					<Vertex X="72" Y="76" Z="0"/>
					<Vertex X="74.34" Y="75.77" Z="0"/>
					<Vertex X="76.59" Y="75.09" Z="0"/>
					<Vertex X="78.67" Y="73.98" Z="0"/>
					<Vertex X="80.49" Y="72.49" Z="0"/>
					<Vertex X="81.98" Y="70.67" Z="0"/>
					<Vertex X="83.09" Y="68.59" Z="0"/>
					<Vertex X="83.77" Y="66.34" Z="0"/>
					<Vertex X="84" Y="64" Z="0"/>
				</Vertices>
			</Region>
			<Region Id="3" Type="0" Zoom="1" Selected="0" ImageLocation="" ImageFocus="-1" Length="75.3" Area="449.7" LengthMicrons="0.0" AreaMicrons="0.0" Text="" NegativeROA="0" InputRegionId="0" Analyze="1" DisplayId="3">
				<Attributes/>
				<Vertices>
					<Vertex X="126" Y="64" Z="0"/>
					<Vertex X="125.77" Y="61.66" Z="0"/>
					<Vertex X="125.09" Y="59.41" Z="0"/>
					<Vertex X="123.98" Y="57.33" Z="0"/>
					<Vertex X="122.49" Y="55.51" Z="0"/>
					<Vertex X="120.67" Y="54.02" Z="0"/>
					<Vertex X="118.59" Y="52.91" Z="0"/>
					<Vertex X="116.34" Y="52.23" Z="0"/>
					<Vertex X="114" Y="52" Z="0"/>
					<Vertex X="111.66" Y="52.23" Z="0"/>
					<Vertex X="109.41" Y="52.91" Z="0"/>
					<Vertex X="107.33" Y="54.02" Z="0"/>
					<Vertex X="105.51" Y="55.51" Z="0"/>
					<Vertex X="104.02" Y="57.33" Z="0"/>
					<Vertex X="102.91" Y="59.41" Z="0"/>
					<Vertex X="102.23" Y="61.66" Z="0"/>
					<Vertex X="102" Y="64" Z="0"/>
					<Vertex X="102.23" Y="66.34" Z="0"/>
					<Vertex X="102.91" Y="68.59" Z="0"/>
					<Vertex X="104.02" Y="70.67" Z="0"/>
					<Vertex X="105.51" Y="72.49" Z="0"/>
					<Vertex X="107.33" Y="73.98" Z="0"/>
					<Vertex X="109.41" Y="75.09" Z="0"/>
					<Vertex X="111.66" Y="75.77" Z="0"/>
					<Vertex X="114" Y="76" Z="0"/>
					<Vertex X="116.34" Y="75.77" Z="0"/>
					<Vertex X="118.59" Y="75.09" Z="0"/>
					<Vertex X="120.67" Y="73.98" Z="0"/>
					<Vertex X="122.49" Y="72.49" Z="0"/>
					<Vertex X="123.98" Y="70.67" Z="0"/>
					<Vertex X="125.09" Y="68.59" Z="0"/>
					<Vertex X="125.77" Y="66.34" Z="0"/>
					<Vertex X="126" Y="64" Z="0"/>
				</Vertices>
			</Region>
			<Region Id="4" Type="0" Zoom="1" Selected="0" ImageLocation="" ImageFocus="-1" Length="75.3" Area="449.7" LengthMicrons="0.0" AreaMicrons="0.0" Text="" NegativeROA="0" InputRegionId="0" Analyze="1" DisplayId="4">
				<Attributes/>
				<Vertices>
					<Vertex X="168" Y="64" Z="0"/>
					<Vertex X="167.77" Y="61.66" Z="0"/>
					<Vertex X="167.09" Y="59.41" Z="0"/>
					<Vertex X="165.98" Y="57.33" Z="0"/>
					<Vertex X="164.49" Y="55.51" Z="0"/>
					<Vertex X="162.67" Y="54.02" Z="0"/>
					<Vertex X="160.59" Y="52.91" Z="0"/>
					<Vertex X="158.34" Y="52.23" Z="0"/>
					<Vertex X="156" Y="52" Z="0"/>
					<Vertex X="153.66" Y="52.23" Z="0"/>
					<Vertex X="151.41" Y="52.91" Z="0"/>
					<Vertex X="149.33" Y="54.02" Z="0"/>
					<Vertex X="147.51" Y="55.51" Z="0"/>
					<Vertex X="146.02" Y="57.33" Z="0"/>
					<Vertex X="144.91" Y="59.41" Z="0"/>
					<Vertex X="144.23" Y="61.66" Z="0"/>
					<Vertex X="144" Y="64" Z="0"/>
					<Vertex X="144.23" Y="66.34" Z="0"/>
					<Vertex X="144.91" Y="68.59" Z="0"/>
					<Vertex X="146.02" Y="70.67" Z="0"/>
					<Vertex X="147.51" Y="72.49" Z="0"/>
					<Vertex X="149.33" Y="73.98" Z="0"/>
					<Vertex X="151.41" Y="75.09" Z="0"/>
					<Vertex X="153.66" Y="75.77" Z="0"/>
					<Vertex X="156" Y="76" Z="0"/>
					<Vertex X="158.34" Y="75.77" Z="0"/>
					<Vertex X="160.59" Y="75.09" Z="0"/>
					<Vertex X="162.67" Y="73.98" Z="0"/>
					<Vertex X="164.49" Y="72.49" Z="0"/>
					<Vertex X="165.98" Y="70.67" Z="0"/>
					<Vertex X="167.09" Y="68.59" Z="0"/>
					<Vertex X="167.77" Y="66.34" Z="0"/>
					<Vertex X="168" Y="64" Z="0"/>
				</Vertices>
			</Region>
			<Region Id="5" Type="0" Zoom="1" Selected="0" ImageLocation="" ImageFocus="-1" Length="75.3" Area="449.7" LengthMicrons="0.0" AreaMicrons="0.0" Text="" NegativeROA="0" InputRegionId="0" Analyze="1" DisplayId="5">
				<Attributes/>
				<Vertices>
					<Vertex X="210" Y="64" Z="0"/>
					<Vertex X="209.77" Y="61.66" Z="0"/>
					<Vertex X="209.09" Y="59.41" Z="0"/>
					<Vertex X="207.98" Y="57.33" Z="0"/>
					<Vertex X="206.49" Y="55.51" Z="0"/>
					<Vertex X="204.67" Y="54.02" Z="0"/>
					<Vertex X="202.59" Y="52.91" Z="0"/>
					<Vertex X="200.34" Y="52.23" Z="0"/>
					<Vertex X="198" Y="52" Z="0"/>
					<Vertex X="195.66" Y="52.23" Z="0"/>
					<Vertex X="193.41" Y="52.91" Z="0"/>
					<Vertex X="191.33" Y="54.02" Z="0"/>
					<Vertex X="189.51" Y="55.51" Z="0"/>
					<Vertex X="188.02" Y="57.33" Z="0"/>
					<Vertex X="186.91" Y="59.41" Z="0"/>
					<Vertex X="186.23" Y="61.66" Z="0"/>
					<Vertex X="186" Y="64" Z="0"/>
					<Vertex X="186.23" Y="66.34" Z="0"/>
					<Vertex X="186.91" Y="68.59" Z="0"/>
					<Vertex X="188.02" Y="70.67" Z="0"/>
					<Vertex X="189.51" Y="72.49" Z="0"/>
					<Vertex X="191.33" Y="73.98" Z="0"/>
					<Vertex X="193.41" Y="75.09" Z="0"/>
					<Vertex X="195.66" Y="75.77" Z="0"/>
					<Vertex X="198" Y="76" Z="0"/>
					<Vertex X="200.34" Y="75.77" Z="0"/>
					<Vertex X="202.59" Y="75.09" Z="0"/>
					<Vertex X="204.67" Y="73.98" Z="0"/>
					<Vertex X="206.49" Y="72.49" Z="0"/>
					<Vertex X="207.98" Y="70.67" Z="0"/>
					<Vertex X="209.09" Y="68.59" Z="0"/>
					<Vertex X="209.77" Y="66.34" Z="0"/>
					<Vertex X="210" Y="64" Z="0"/>
				</Vertices>
			</Region>
			<Region Id="6" Type="0" Zoom="1" Selected="0" ImageLocation="" ImageFocus="-1" Length="75.3" Area="449.7" LengthMicrons="0.0" AreaMicrons="0.0" Text="" NegativeROA="0" InputRegionId="0" Analyze="1" DisplayId="6">
				<Attributes/>
				<Vertices>
					<Vertex X="252" Y="64" Z="0"/>
					<Vertex X="251.77" Y="61.66" Z="0"/>
					<Vertex X="251.09" Y="59.41" Z="0"/>
					<Vertex X="249.98" Y="57.33" Z="0"/>
					<Vertex X="248.49" Y="55.51" Z="0"/>
					<Vertex X="246.67" Y="54.02" Z="0"/>
					<Vertex X="244.59" Y="52.91" Z="0"/>
					<Vertex X="242.34" Y="52.23" Z="0"/>
					<Vertex X="240" Y="52" Z="0"/>
					<Vertex X="237.66" Y="52.23" Z="0"/>
					<Vertex X="235.41" Y="52.91" Z="0"/>
					<Vertex X="233.33" Y="54.02" Z="0"/>
					<Vertex X="231.51" Y="55.51" Z="0"/>
					<Vertex X="230.02" Y="57.33" Z="0"/>
					<Vertex X="228.91" Y="59.41" Z="0"/>
					<Vertex X="228.23" Y="61.66" Z="0"/>
					<Vertex X="228" Y="64" Z="0"/>
					<Vertex X="228.23" Y="66.34" Z="0"/>
					<Vertex X="228.91" Y="68.59" Z="0"/>
					<Vertex X="230.02" Y="70.67" Z="0"/>
					<Vertex X="231.51" Y="72.49" Z="0"/>
					<Vertex X="233.33" Y="73.98" Z="0"/>
					<Vertex X="235.41" Y="75.09" Z="0"/>
					<Vertex X="237.66" Y="75.77" Z="0"/>
					<Vertex X="240" Y="76" Z="0"/>
					<Vertex X="242.34" Y="75.77" Z="0"/>
					<Vertex X="244.59" Y="75.09" Z="0"/>
					<Vertex X="246.67" Y="73.98" Z="0"/>
					<Vertex X="248.49" Y="72.49" Z="0"/>
					<Vertex X="249.98" Y="70.67" Z="0"/>
					<Vertex X="251.09" Y="68.59" Z="0"/>
					<Vertex X="251.77" Y="66.34" Z="0"/>
					<Vertex X="252" Y="64" Z="0"/>
				</Vertices>
			</Region>
			<Region Id="7" Type="0" Zoom="1" Selected="0" ImageLocation="" ImageFocus="-1" Length="75.3" Area="449.7" LengthMicrons="0.0" AreaMicrons="0.0" Text="" NegativeROA="0" InputRegionId="0" Analyze="1" DisplayId="7">
				<Attributes/>
				<Vertices>
					<Vertex X="294" Y="64" Z="0"/>
					<Vertex X="293.77" Y="61.66" Z="0"/>
					<Vertex X="293.09" Y="59.41" Z="0"/>
					<Vertex X="291.98" Y="57.33" Z="0"/>
					<Vertex X="290.49" Y="55.51" Z="0"/>
					<Vertex X="288.67" Y="54.02" Z="0"/>
					<Vertex X="286.59" Y="52.91" Z="0"/>
					<Vertex X="284.34" Y="52.23" Z="0"/>
					<Vertex X="282" Y="52" Z="0"/>
					<Vertex X="279.66" Y="52.23" Z="0"/>
					<Vertex X="277.41" Y="52.91" Z="0"/>
					<Vertex X="275.33" Y="54.02" Z="0"/>
					<Vertex X="273.51" Y="55.51" Z="0"/>
					<Vertex X="272.02" Y="57.33" Z="0"/>
					<Vertex X="270.91" Y="59.41" Z="0"/>
					<Vertex X="270.23" Y="61.66" Z="0"/>
					<Vertex X="270" Y="64" Z="0"/>
					<Vertex X="270.23" Y="66.34" Z="0"/>
					<Vertex X="270.91" Y="68.59" Z="0"/>
					<Vertex X="272.02" Y="70.67" Z="0"/>
					<Vertex X="273.51" Y="72.49" Z="0"/>
					<Vertex X="275.33" Y="73.98" Z="0"/>
					<Vertex X="277.41" Y="75.09" Z="0"/>
					<Vertex X="279.66" Y="75.77" Z="0"/>
					<Vertex X="282" Y="76" Z="0"/>
					<Vertex X="284.34" Y="75.77" Z="0"/>
					<Vertex X="286.59" Y="75.09" Z="0"/>
					<Vertex X="288.67" Y="73.98" Z="0"/>
					<Vertex X="290.49" Y="72.49" Z="0"/>
					<Vertex X="291.98" Y="70.67" Z="0"/>
					<Vertex X="293.09" Y="68.59" Z="0"/>
					<Vertex X="293.77" Y="66.34" Z="0"/>
					<Vertex X="294" Y="64" Z="0"/>
				</Vertices>
			</Region>
			<Region Id="8" Type="0" Zoom="1" Selected="0" ImageLocation="" ImageFocus="-1" Length="75.3" Area="449.7" LengthMicrons="0.0" AreaMicrons="0.0" Text="" NegativeROA="0" InputRegionId="0" Analyze="1" DisplayId="8">
				<Attributes/>
				<Vertices>
					<Vertex X="336" Y="64" Z="0"/>
					<Vertex X="335.77" Y="61.66" Z="0"/>
					<Vertex X="335.09" Y="59.41" Z="0"/>
					<Vertex X="333.98" Y="57.33" Z="0"/>
					<Vertex X="332.49" Y="55.51" Z="0"/>
					<Vertex X="330.67" Y="54.02" Z="0"/>
					<Vertex X="328.59" Y="52.91" Z="0"/>
					<Vertex X="326.34" Y="52.23" Z="0"/>
					<Vertex X="324" Y="52" Z="0"/>
					<Vertex X="321.66" Y="52.23" Z="0"/>
					<Vertex X="319.41" Y="52.91" Z="0"/>
					<Vertex X="317.33" Y="54.02" Z="0"/>
					<Vertex X="315.51" Y="55.51" Z="0"/>
					<Vertex X="314.02" Y="57.33" Z="0"/>
					<Vertex X="312.91" Y="59.41" Z="0"/>
					<Vertex X="312.23" Y="61.66" Z="0"/>
					<Vertex X="312" Y="64" Z="0"/>
					<Vertex X="312.23" Y="66.34" Z="0"/>
					<Vertex X="312.91" Y="68.59" Z="0"/>
					<Vertex X="314.02" Y="70.67" Z="0"/>
					<Vertex X="315.51" Y="72.49" Z="0"/>
					<Vertex X="317.33" Y="73.98" Z="0"/>
					<Vertex X="319.41" Y="75.09" Z="0"/>
					<Vertex X="321.66" Y="75.77" Z="0"/>
					<Vertex X="324" Y="76" Z="0"/>
					<Vertex X="326.34" Y="75.77" Z="0"/>
					<Vertex X="328.59" Y="75.09" Z="0"/>
					<Vertex X="330.67" Y="73.98" Z="0"/>
					<Vertex X="332.49" Y="72.49" Z="0"/>
					<Vertex X="333.98" Y="70.67" Z="0"/>
					<Vertex X="335.09" Y="68.59" Z="0"/>
					<Vertex X="335.77" Y="66.34" Z="0"/>
					<Vertex X="336" Y="64" Z="0"/>
				</Vertices>
			</Region>
			<Region Id="9" Type="0" Zoom="1" Selected="0" ImageLocation="" ImageFocus="-1" Length="75.3" Area="449.7" LengthMicrons="0.0" AreaMicrons="0.0" Text="" NegativeROA="0" InputRegionId="0" Analyze="1" DisplayId="9">
				<Attributes/>
				<Vertices>
					<Vertex X="378" Y="64" Z="0"/>
					<Vertex X="377.77" Y="61.66" Z="0"/>
					<Vertex X="377.09" Y="59.41" Z="0"/>
					<Vertex X="375.98" Y="57.33" Z="0"/>
					<Vertex X="374.49" Y="55.51" Z="0"/>
					<Vertex X="372.67" Y="54.02" Z="0"/>
					<Vertex X="370.59" Y="52.91" Z="0"/>
					<Vertex X="368.34" Y="52.23" Z="0"/>
					<Vertex X="366" Y="52" Z="0"/>
					<Vertex X="363.66" Y="52.23" Z="0"/>
					<Vertex X="361.41" Y="52.91" Z="0"/>
					<Vertex X="359.33" Y="54.02" Z="0"/>
					<Vertex X="357.51" Y="55.51" Z="0"/>
					<Vertex X="356.02" Y="57.33" Z="0"/>
					<Vertex X="354.91" Y="59.41" Z="0"/>
					<Vertex X="354.23" Y="61.66" Z="0"/>
					<Vertex X="354" Y="64" Z="0"/>
					<Vertex X="354.23" Y="66.34" Z="0"/>
					<Vertex X="354.91" Y="68.59" Z="0"/>
					<Vertex X="356.02" Y="70.67" Z="0"/>
					<Vertex X="357.51" Y="72.49" Z="0"/>
					<Vertex X="359.33" Y="73.98" Z="0"/>
					<Vertex X="361.41" Y="75.09" Z="0"/>
					<Vertex X="363.66" Y="75.77" Z="0"/>
					<Vertex X="366" Y="76" Z="0"/>
					<Vertex X="368.34" Y="75.77" Z="0"/>
					<Vertex X="370.59" Y="75.09" Z="0"/>
					<Vertex X="372.67" Y="73.98" Z="0"/>
					<Vertex X="374.49" Y="72.49" Z="0"/>
					<Vertex X="375.98" Y="70.67" Z="0"/>
					<Vertex X="377.09" Y="68.59" Z="0"/>
					<Vertex X="377.77" Y="66.34" Z="0"/>
					<Vertex X="378" Y="64" Z="0"/>
				</Vertices>
			</Region>
		</Regions>
		<Plots/>
	</Annotation>
</Annotations>
